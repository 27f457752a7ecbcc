//! A Vulkan layer with which a software adapter poses as a discrete card, so that the paths of real cards run without one.
//!
//! To use it, put `layer.json` beside the library, name their folder in `VK_LAYER_PATH`, and set `VK_INSTANCE_LAYERS` to
//! `VK_LAYER_WLOGIT_stand_in`. Dispatches and submissions are counted from 1, over the whole process.
//!
//! | Variable | Effect |
//! |---|---|
//! | `STAND_IN_INTEGRATED` | poses as an integrated GPU of this name |
//! | `STAND_IN_BINDING_MIB` | the largest buffer that a kernel may see |
//! | `STAND_IN_MEMORY_MIB` | memory past this is refused |
//! | `STAND_IN_DROP_DISPATCH`, `STAND_IN_DROP_SUBMISSION` | this one does not run, and is reported as done |
//! | `STAND_IN_DROP_FROM` | no dispatch runs from this one on |
//! | `STAND_IN_LOSE_AT` | this submission loses the device |
//! | `STAND_IN_LOG` | a file that gets a line for each event: the milliseconds, its name, and a size |

mod card;
mod chain;
