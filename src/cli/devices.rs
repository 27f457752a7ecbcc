//! `wlogit devices`

use super::screen::Screen;
use crate::Result;
use crate::engine::gpu;
use crate::error::counted;
use crate::show;

#[derive(serde::Serialize)]
struct Listing {
    device: String,
    kind: String,
    name: String,
    details: String,
}

pub fn run(screen: Screen) -> Result<()> {
    let instructions = format!("{:?}", crate::simd::level());
    let mut listings = vec![Listing {
        device: "cpu".into(),
        kind: "cpu".into(),
        name: counted(rayon::current_num_threads(), "thread"),
        details: instructions.split('(').next().unwrap_or_default().to_uppercase(),
    }];
    for (number, adapter) in gpu::adapters().iter().enumerate() {
        let (info, subgroups) = (&adapter.info, if adapter.has_subgroups() { "subgroups" } else { "no subgroups" });
        listings.push(Listing {
            device: format!("gpu:{number}"),
            kind: format!("{:?}", adapter.kind).to_lowercase(),
            name: info.name.clone(),
            details: format!(
                "{}, {}, {subgroups}, buffers of {} MiB",
                info.backend,
                info.driver_info,
                adapter.largest_buffer() >> 20
            ),
        });
    }
    let advice = match gpu::adapter(0) {
        Ok(_) => gpu::hidden_card().map(String::from),
        Err(error) => error.gpu_cause(),
    };
    screen.notes(&Vec::from_iter(advice));
    let row = |listing: &Listing| {
        [&listing.device, &listing.kind, &listing.name, &listing.details].map(String::clone).to_vec()
    };
    screen.result(&listings, || show::table(4, listings.iter().map(row)))
}
