//! Puts a WGSL module together from files and constants.

use super::params::DECLARATION;

pub struct Source {
    files: Vec<&'static str>,
    sizes: Vec<(String, usize)>,
    constants: String,
}

impl Source {
    pub fn of(file: &'static str) -> Self {
        Self { files: vec![file], sizes: Vec::new(), constants: String::new() }
    }

    pub fn file(mut self, file: &'static str) -> Self {
        self.files.push(file);
        self
    }

    pub fn has(&self, file: &str) -> bool {
        self.files.contains(&file)
    }

    pub fn size(mut self, name: &str, size: usize) -> Self {
        self.sizes.push((name.into(), size));
        self.constant(name, format!("{size}u"))
    }

    /// Constants that count from zero.
    pub fn numbered(mut self, names: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        for (number, name) in names.into_iter().enumerate() {
            self = self.size(name.as_ref(), number);
        }
        self
    }

    pub fn flag(self, name: &str, flag: bool) -> Self {
        self.constant(name, flag.to_string())
    }

    pub fn number(self, name: &str, number: f64) -> Self {
        self.constant(name, format!("{number:?}"))
    }

    fn constant(mut self, name: &str, value: String) -> Self {
        self.constants += &format!("const {name} = {value};\n");
        self
    }

    pub fn text(&self) -> String {
        self.constants.clone() + DECLARATION + &self.unrolled(&self.files.concat())
    }

    /// Writes out each `for_each (NAME, COUNT) { … }` as COUNT blocks, with NAME a constant in each.
    /// naga does not unroll, and an array that is indexed by a variable leaves the registers.
    fn unrolled(&self, text: &str) -> String {
        let Some((before, rest)) = text.split_once("for_each (") else { return text.into() };
        let (name, rest) = rest.split_once(", ").expect("a name");
        let (count, rest) = rest.split_once(") {").expect("a count");
        let named = self.sizes.iter().find(|size| size.0 == count).map(|size| size.1);
        let count = named.or(count.parse().ok()).expect("a known size");
        let mut depth = 1;
        let end = rest.find(|character| {
            depth += i32::from(character == '{') - i32::from(character == '}');
            depth == 0
        });
        let (body, after) = rest.split_at(end.expect("a closing brace"));
        let body = self.unrolled(body);
        let mut unrolled = before.to_owned();
        for index in 0..count {
            unrolled += &format!("{{ const {name} = {index}u;{body}}}");
        }
        unrolled + &self.unrolled(&after[1..])
    }
}
