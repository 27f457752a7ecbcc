//! The few messages of ONNX that a model needs. The numbers are those of the fields in onnx.proto.

use prost::encoding::{bytes, int64};

/// The element types of tensors.
pub const INT64: i64 = 7;
pub const STRING: i64 = 8;
pub const DOUBLE: i64 = 11;

/// A message, as it is encoded.
#[derive(Clone, Default)]
pub struct Message(pub Vec<u8>);

impl Message {
    pub fn integer(mut self, field: u32, value: i64) -> Self {
        int64::encode(field, &value, &mut self.0);
        self
    }

    pub fn bytes(mut self, field: u32, value: impl Into<Vec<u8>>) -> Self {
        bytes::encode(field, &value.into(), &mut self.0);
        self
    }

    pub fn message(self, field: u32, value: Self) -> Self {
        self.bytes(field, value.0)
    }
}

pub fn tensor(name: &str, element: i64, shape: &[usize], values: impl Iterator<Item = [u8; 8]>) -> Message {
    let shaped = shape.iter().fold(Message::default(), |tensor, &extent| tensor.integer(1, extent as i64));
    shaped.integer(2, element).bytes(8, name).bytes(9, Vec::from_iter(values.flatten()))
}

/// An input or an output of any number of rows.
pub fn port(name: &str, element: i64, columns: usize) -> Message {
    let rows = Message::default().bytes(2, "rows");
    let shape = Message::default().message(1, rows).message(1, Message::default().integer(1, columns as i64));
    let tensor = Message::default().integer(1, element).message(2, shape);
    Message::default().bytes(1, name).message(2, Message::default().message(1, tensor))
}

pub fn integer_attribute(name: &str, value: i64) -> Message {
    Message::default().bytes(1, name).integer(3, value).integer(20, 2)
}

pub fn integers_attribute(name: &str, values: impl Iterator<Item = i64>) -> Message {
    values.fold(Message::default().bytes(1, name), |attribute, value| attribute.integer(8, value)).integer(20, 7)
}

pub fn strings_attribute<'a>(name: &str, values: impl Iterator<Item = &'a str>) -> Message {
    values.fold(Message::default().bytes(1, name), |attribute, value| attribute.bytes(9, value)).integer(20, 8)
}

pub fn node(operator: &str, domain: &str, inputs: &[&str], output: &str, attributes: Vec<Message>) -> Message {
    let node = inputs.iter().fold(Message::default(), |node, input| node.bytes(1, *input));
    attributes
        .into_iter()
        .fold(node.bytes(2, output).bytes(4, operator).bytes(7, domain), |node, attribute| node.message(5, attribute))
}

#[derive(Default)]
pub struct Graph {
    pub nodes: Vec<Message>,
    pub constants: Vec<Message>,
    pub inputs: Vec<Message>,
}

/// `facts` are pairs of a key and a value.
pub fn model(graph: Graph, output: Message, versions: &[(&str, i64)], facts: &[(&str, String)]) -> Vec<u8> {
    let mut encoded = Message::default().bytes(2, "wlogit").message(12, output);
    for (field, parts) in [(1, graph.nodes), (5, graph.constants), (11, graph.inputs)] {
        encoded = parts.into_iter().fold(encoded, |graph, part| graph.message(field, part));
    }
    let mut model = Message::default().integer(1, 7).bytes(2, "wlogit").message(7, encoded);
    for &(domain, version) in versions {
        model = model.message(8, Message::default().bytes(1, domain).integer(2, version));
    }
    for (key, value) in facts {
        model = model.message(14, Message::default().bytes(1, *key).bytes(2, value.as_str()));
    }
    model.0
}
