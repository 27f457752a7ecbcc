//! Runs the usual encoder and solver over the workers' answers.

use super::{Call, Transport, from_bytes, to_bytes};
use crate::Cancel;
use crate::encode::{self, Blueprint, Products, Reading, Rows, Survey};
use crate::engine::sieve::{ClusterRequest, ClusterSums, Cut, Part, Probe, Remainder, Sieve};
use crate::engine::{Engine, Parcel, Processor, Request, Sums, Symmetric};
use crate::matrix::{ClassRanges, Frame, Matrix, Recombination, Shape, Tally};
use crate::{Error, Options, Result, Source, Trained};
use serde::de::DeserializeOwned;

/// A sketch crosses the network in every step, so it is kept to what a fast link carries in a tenth of a second.
const SKETCH_BYTES: usize = 128 << 20;

/// Fits the table that the workers hold. `preview` has its columns, and a few of its rows.
pub fn train(preview: &Source, transport: &dyn Transport, options: &Options) -> Result<Trained> {
    let options = &options.resolved()?;
    let (Source::Table(preview), None) = (preview, options.fold_count()) else {
        return Err(Error::Usage("a cluster takes a table, and does not cross-validate".into()));
    };
    crate::train::with_enough_precision(options, |keep_f64| {
        let mut shards = Shards { transport, options, shape: None, workers: 0, is_on_gpus: false, part: None };
        let mut encoded = encode::encode_table(preview, &mut shards, &options.columns, keep_f64, &options.cancel)?;
        crate::train::check(&mut encoded, options)?;
        let (mut trained, pivot) = crate::train::fit_with(&encoded, &shards, &shards, options, &|_| {})?;
        trained.notes.splice(0..0, encoded.notes);
        Ok((trained, pivot))
    })
}

struct Shards<'a> {
    transport: &'a dyn Transport,
    options: &'a Options,
    shape: Option<Shape>,
    workers: usize,
    is_on_gpus: bool,
    /// What it sums over, if not all rows.
    part: Option<Part>,
}

impl Shards<'_> {
    fn ask<T: DeserializeOwned>(&self, call: Call) -> Result<Vec<T>> {
        self.options.cancel.check()?;
        let answers = self.transport.broadcast(
            to_bytes(&call),
            !matches!(
                call,
                Call::Products(_)
                    | Call::Sums(..)
                    | Call::Device
                    | Call::Ranges
                    | Call::Barrier(_)
                    | Call::ClusterSums(_)
                    | Call::LeverageSums(..)
            ),
        )?;
        answers.iter().map(|answer| from_bytes(answer)).collect()
    }

    fn total<T: DeserializeOwned + Default + std::ops::AddAssign>(&self, call: Call) -> Result<T> {
        let mut total = T::default();
        for share in self.gather(call)? {
            total += share;
        }
        Ok(total)
    }

    /// The name and processor of the first shard that has rows.
    fn device(&self) -> Result<(String, Processor)> {
        Ok(self.gather(Call::Device)?.next().expect("the survey found rows"))
    }

    /// The answers of the shards that have rows.
    fn gather<T: DeserializeOwned>(&self, call: Call) -> Result<impl Iterator<Item = T>> {
        Ok(self.ask::<Option<T>>(call)?.into_iter().flatten())
    }
}

impl Rows for Shards<'_> {
    fn survey(&mut self, reading: &Reading) -> Result<Survey> {
        let mut total = Survey::default();
        self.ask(Call::Read(reading.clone()))?.into_iter().for_each(|survey| total.add(survey));
        Ok(total)
    }

    fn products(&mut self, blueprint: &Blueprint) -> Result<Products> {
        Ok(self.ask(Call::Products(blueprint.clone()))?.into_iter().fold(Vec::new(), encode::join_products))
    }

    fn finish(&mut self, blueprint: &Blueprint) -> Result<Matrix> {
        let mut parts: Vec<(Shape, Frame)> = self.ask(Call::Finish(blueprint.clone()))?;
        parts.retain(|(shape, _)| shape.rows > 0);
        let frame = parts.iter().max_by_key(|(shape, _)| shape.rows).expect("the survey found rows").1.clone();
        let frame = if self.options.intercept { frame } else { frame.uncentred() };
        let whole = parts.into_iter().map(|(shape, _)| shape).reduce(Shape::joined);
        let class_weights = whole.filter(|_| self.options.balance_classes).map(|shape| shape.class_weights);

        let shares: Vec<Option<(Shape, Tally)>> = self.ask(Call::Start(frame.clone(), class_weights))?;
        self.workers = shares.len();
        let join = |a: (Shape, Tally), b: (Shape, Tally)| (a.0.joined(b.0), a.1.merge(b.1));
        let (shape, tally) = shares.into_iter().flatten().reduce(join).expect("the survey found rows");
        self.shape = Some(shape.clone());
        self.is_on_gpus = self.device()?.1.is_gpu;
        Ok(Matrix::elsewhere(shape, frame, tally))
    }
}

impl Engine for Shards<'_> {
    fn shape(&self) -> &Shape {
        self.shape.as_ref().expect("finished shards")
    }

    fn name(&self) -> String {
        let name = self.device().map_or_else(|_| "cpu or gpu".into(), |(name, _)| name);
        format!("{name}, on {}", crate::error::counted(self.workers, "worker"))
    }

    fn processor(&self) -> Processor {
        Processor { is_gpu: self.is_on_gpus, ..Processor::CPU }
    }

    fn room(&self) -> usize {
        SKETCH_BYTES
    }

    fn sums(&self, requests: &[Request], _: &Cancel) -> Result<Vec<Sums>> {
        let mut totals = Vec::new();
        for sums in self.gather(Call::Sums(self.part, requests.iter().map(Parcel::of).collect()))? {
            Sums::add_each(&mut totals, sums);
        }
        Ok(totals)
    }
}

impl Sieve for Shards<'_> {
    fn ranges(&self) -> Result<ClassRanges> {
        Ok(self.gather(Call::Ranges)?.reduce(ClassRanges::merge).expect("the survey found rows"))
    }

    fn recombine(&self, recombination: &Recombination) -> Result<()> {
        self.gather::<()>(Call::Recombine(recombination.clone())).map(drop)
    }

    fn try_cut(&self, cut: &Cut) -> Result<Remainder> {
        self.total(Call::TryCut(cut.clone()))
    }

    fn barrier(&self, theta: &[f64]) -> Result<Sums> {
        let mut shares = self.gather::<Sums>(Call::Barrier(theta.to_vec()))?;
        let mut total = shares.next().expect("the survey found rows");
        for share in shares {
            total.add(share);
        }
        Ok(total)
    }

    fn probe(&self, theta: &[f64], step: &[f64]) -> Result<Probe> {
        self.total(Call::Probe { theta: theta.to_vec(), step: step.to_vec() })
    }

    fn keep_cut(&self) -> Result<()> {
        self.gather::<()>(Call::KeepCut).map(drop)
    }

    fn cluster_sums(&self, request: &ClusterRequest) -> Result<ClusterSums> {
        self.total(Call::ClusterSums(request.clone()))
    }

    fn leverage_sums(&self, theta: &[f64], root: &Symmetric) -> Result<Vec<f64>> {
        let mut total = vec![0.0; theta.len()];
        for share in self.gather::<Vec<f64>>(Call::LeverageSums(theta.to_vec(), root.clone()))? {
            crate::linalg::add_scaled(1.0, &share, &mut total);
        }
        Ok(total)
    }

    fn engine(&self, part: Part) -> Result<Box<dyn Engine + '_>> {
        let shape = self.gather(Call::Open(part))?.reduce(Shape::joined);
        Ok(Box::new(Shards { shape, part: Some(part), ..*self }))
    }
}
