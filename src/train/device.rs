//! Where the passes run.

use super::estimate::{self, Job};
use crate::Result;
use crate::engine::cpu::Cpu;
use crate::engine::fallback::Fallback;
use crate::engine::gpu::{self, AdapterKind, Gpu, Tuning};
use crate::engine::reference::Reference;
use crate::engine::sieve::{ClusterRequest, ClusterSums, Cut, Pairs, Part, Probe, Remainder, Sieve};
use crate::engine::{Engine, Sums, Symmetric};
use crate::matrix::{ClassRanges, Matrix, Recombination};
use crate::read::Source;
use std::sync::Arc;

/// A device.
#[derive(Clone, Debug, Default, PartialEq, serde::Deserialize)]
#[serde(try_from = "String")]
pub enum Device {
    /// Whichever should finish first, start-up and upload included. Never a software adapter.
    #[default]
    Auto,
    /// Every core.
    Cpu,
    /// The adapter with this number in `wlogit devices`.
    Gpu(usize),
    /// Several adapters, each with an equal share of the rows. One may be named twice.
    Gpus(Vec<usize>),
    /// The plain f64 formulas, on one core.
    Reference,
}

impl TryFrom<String> for Device {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl std::str::FromStr for Device {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text {
            "auto" => Some(Self::Auto),
            "cpu" => Some(Self::Cpu),
            "gpu" => Some(Self::Gpu(0)),
            "reference" => Some(Self::Reference),
            _ => match text
                .strip_prefix("gpu:")
                .and_then(|numbers| numbers.split(',').map(|number| number.parse().ok()).collect::<Option<Vec<_>>>())
            {
                Some(numbers) if numbers.len() == 1 => Some(Self::Gpu(numbers[0])),
                numbers => numbers.map(Self::Gpus),
            },
        }
        .ok_or_else(|| "the device must be auto, cpu, gpu, gpu:N, gpu:N,M or reference".into())
    }
}

impl Device {
    /// What `auto` means for a job. Adapters are not even listed unless the best kind would win.
    pub(crate) fn for_job(job: Job) -> Self {
        let found = || {
            let best = gpu::adapters().first().filter(|best| best.kind != AdapterKind::Software);
            best.is_some_and(|best| job.is_quicker_on(best.kind, best.power()))
        };
        if job.may_suit_a_gpu() && found() { Self::Gpu(0) } else { Self::Cpu }
    }

    /// The numbers of the adapters that it names.
    pub(crate) fn adapters(&self) -> &[usize] {
        match self {
            Self::Gpu(number) => std::slice::from_ref(number),
            Self::Gpus(numbers) => numbers,
            _ => &[],
        }
    }
}

impl super::Options {
    /// Runs `work`, which reads `source`, while the GPUs that it may need start.
    pub(super) fn while_starting<T>(&self, source: &Source, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let is_guess = self.device == Device::Auto && estimate::is_worth_starting(source, self);
        if (self.device.adapters().is_empty() && !is_guess) || gpu::is_forked() {
            return work();
        }
        let named = self.device.adapters().iter().map(|&number| gpu::adapter(number)).collect::<Result<Vec<_>>>()?;
        std::thread::scope(|scope| {
            scope.spawn(|| {
                let best = gpu::adapters().first().filter(|best| is_guess && best.kind != AdapterKind::Software);
                // Whoever uses an adapter opens it again, and hears why that fails.
                named.into_iter().chain(best).all(|adapter| adapter.open().is_ok())
            });
            work()
        })
    }

    /// Puts the matrix on the chosen device.
    pub(crate) fn engine(&self, matrix: &Arc<Matrix>, notes: &mut Vec<String>) -> Result<Box<dyn Engine>> {
        let cpu = || Box::new(Cpu::new(matrix.clone()));
        let on_gpus = |numbers: &[usize], notes: &mut Vec<String>| {
            let contexts = numbers.iter().map(|&number| gpu::adapter(number)?.open()).collect::<Result<Vec<_>>>()?;
            let software = contexts.iter().find(|context| context.adapter.kind == AdapterKind::Software);
            if let Some(context) = software {
                let name = &context.adapter.info.name;
                notes.push(format!("{name} is a software adapter: it is right, but slower than --device cpu"));
                notes.extend(gpu::hidden_card().map(String::from));
            }
            Gpu::across(
                &contexts,
                matrix.clone(),
                Tuning { memory: self.gpu_memory.unwrap_or(usize::MAX), ..Tuning::default() },
            )
        };
        let suits_gpu = |streams| Device::for_job(Job::new(matrix.shape(), self).streaming(streams)) != Device::Cpu;
        let must_stream = self.gpu_memory.is_some_and(|bytes| bytes < matrix.bytes());
        Ok(match &self.device {
            Device::Reference => Box::new(Reference(matrix.clone())),
            Device::Auto if !matrix.is_paged() && suits_gpu(must_stream) => match on_gpus(&[0], notes) {
                Ok(gpu) if gpu.streams() && !suits_gpu(true) => {
                    notes.push("went on with the CPU, since the data does not fit the GPU".into());
                    cpu()
                }
                Ok(gpu) => Box::new(Fallback::new(Box::new(gpu), cpu())),
                Err(error) => {
                    notes.push(format!("went on with the CPU, after {}", error.gpu_cause().ok_or(error)?));
                    cpu()
                }
            },
            device if device.adapters().is_empty() => cpu(),
            _ if gpu::is_forked() => {
                notes.push(
                    "went on with the CPU: a process that was forked after the GPU was used cannot use it".into(),
                );
                cpu()
            }
            device => Box::new(on_gpus(device.adapters(), notes)?),
        })
    }

    /// An engine over a part of some pairs.
    pub(crate) fn engine_of_part(&self, pairs: &Pairs, part: Part) -> Result<Box<dyn Engine>> {
        let matrix = Arc::new(pairs.part(part)?);
        // The GPU's softmax leaves out no class, and the other parts are small or summed once.
        let suits_device = part == Part::Rest && matrix.shape().outputs() == 1;
        if suits_device || self.device == Device::Reference {
            return self.engine(&matrix, &mut Vec::new());
        }
        Ok(Box::new(Cpu::new(matrix)))
    }
}

/// Rows on this machine.
pub(super) struct LocalSieve<'a> {
    pairs: Pairs,
    options: &'a super::Options,
}

impl<'a> LocalSieve<'a> {
    pub fn new(matrix: &Arc<Matrix>, options: &'a super::Options) -> Self {
        Self { pairs: Pairs::new(matrix.clone()), options }
    }
}

impl Sieve for LocalSieve<'_> {
    fn ranges(&self) -> Result<ClassRanges> {
        Ok(self.pairs.ranges())
    }

    fn recombine(&self, recombination: &Recombination) -> Result<()> {
        self.pairs.recombine(recombination)
    }

    fn try_cut(&self, cut: &Cut) -> Result<Remainder> {
        self.pairs.try_cut(cut, &self.options.cancel)
    }

    fn barrier(&self, theta: &[f64]) -> Result<Sums> {
        self.pairs.barrier(theta, &self.options.cancel)
    }

    fn probe(&self, theta: &[f64], step: &[f64]) -> Result<Probe> {
        self.pairs.probe(theta, step, &self.options.cancel)
    }

    fn keep_cut(&self) -> Result<()> {
        self.pairs.keep_cut();
        Ok(())
    }

    fn cluster_sums(&self, request: &ClusterRequest) -> Result<ClusterSums> {
        self.pairs.cluster_sums(request, &self.options.cancel)
    }

    fn leverage_sums(&self, theta: &[f64], root: &Symmetric) -> Result<Vec<f64>> {
        self.pairs.leverage_sums(theta, root, &self.options.cancel)
    }

    fn engine(&self, part: Part) -> Result<Box<dyn Engine + '_>> {
        self.options.engine_of_part(&self.pairs, part)
    }
}
