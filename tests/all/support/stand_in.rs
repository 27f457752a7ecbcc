//! Runs programs on an adapter that poses as a card. `tests/stand-in` lists the settings.

use std::process::Command;

/// The folder with the layer, which `tests/run` builds on Linux.
pub struct StandIn(String);

impl StandIn {
    pub fn find() -> Option<Self> {
        let folder = std::env::var("WLOGIT_STAND_IN").inspect_err(|_| super::skip("WLOGIT_STAND_IN is not set"));
        folder.ok().map(Self)
    }

    pub fn apply<'a>(&self, command: &'a mut Command, settings: &[(&str, &str)]) -> &'a mut Command {
        for (name, value) in settings {
            command.env(format!("STAND_IN_{name}"), value);
        }
        command.env("VK_LAYER_PATH", &self.0).env("VK_INSTANCE_LAYERS", "VK_LAYER_WLOGIT_stand_in")
    }
}

/// The sizes of one kind of event in its log.
pub fn events(log: &str, name: &str) -> Vec<usize> {
    let lines = log.lines().map(|line| Vec::from_iter(line.split(' ')));
    lines.filter(|words| words[1] == name).map(|words| words[2].parse().unwrap()).collect()
}
