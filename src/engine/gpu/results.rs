//! What has come back from the device.

/// Where to find a result, once the recorder has waited for it.
#[derive(Clone, Copy)]
pub struct Ticket(pub(super) usize);

#[derive(Default)]
pub struct Results(pub(super) Vec<Vec<f32>>);

impl Results {
    pub fn floats(&self, ticket: Ticket) -> &[f32] {
        &self.0[ticket.0]
    }

    /// The same bits, as another type of four-byte fields.
    pub fn cast<T: bytemuck::Pod>(&self, ticket: Ticket) -> &[T] {
        bytemuck::cast_slice(self.floats(ticket))
    }

    pub fn take(&mut self, ticket: Ticket) -> Vec<f32> {
        std::mem::take(&mut self.0[ticket.0])
    }

    /// The sum of results of one length, in f64.
    pub fn sum(&self, tickets: &[Ticket]) -> Vec<f64> {
        let mut sums = vec![0.0; tickets.first().map_or(0, |&ticket| self.floats(ticket).len())];
        for &ticket in tickets {
            for (sum, &part) in sums.iter_mut().zip(self.floats(ticket)) {
                *sum += f64::from(part);
            }
        }
        sums
    }

    /// The largest of the floats in this place of the results, or zero.
    pub fn largest(&self, tickets: &[Ticket], place: usize) -> f64 {
        tickets.iter().map(|&ticket| f64::from(self.floats(ticket)[place])).fold(0.0, f64::max)
    }
}
