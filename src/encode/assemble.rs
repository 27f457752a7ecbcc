//! Merges what the batches showed into one encoder, and finishes each batch as a block.

use super::kind::Kind;
use super::stage::{Candidate, NumberFacts, Staged, StagedBatch};
use super::{
    ColumnOptions, ColumnRule, Encoded, Encoder, Factor, MISSING, POOLED, RowColumns, Rule, TableEncoder, classes,
};
use crate::Result;
use crate::error::{bad_input, counted, listed, quoted};
use crate::matrix::{Block, Matrix, Sparse};
use crate::read::{self, Table};
use indexmap::IndexMap;
use rayon::prelude::*;
use std::collections::HashSet;

/// The most features that a model may have.
pub const MAX_FEATURES: usize = 1 << 28;

/// The number of rows and the weight of each distinct cell, in the order first seen.
pub type Levels = IndexMap<String, (usize, f64), foldhash::fast::RandomState>;

/// What all batches so far show of one column.
pub enum Seen {
    Number(NumberFacts),
    Levels(Levels),
    Serial(Vec<f64>),
}

/// The staged batches, with their level codes renumbered into shared lists.
#[derive(Default)]
pub struct Gathered {
    pub batches: Vec<StagedBatch>,
    pub columns: Vec<Seen>,
    pub narrowed: bool,
    pub incomplete: usize,
    unlabelled: usize,
    totals: super::TrialTotals,
    /// The target, in words, and the rows of each of its spellings.
    target: String,
    spellings: IndexMap<String, usize>,
}

impl Gathered {
    pub fn new(candidates: &[Candidate], target: String) -> Self {
        let empty = |candidate: &Candidate| match candidate.kind {
            Kind::Number | Kind::Date(_) => Seen::Number(NumberFacts::default()),
            Kind::Levels => Seen::Levels(Levels::default()),
            Kind::Serial => Seen::Serial(Vec::new()),
        };
        Self { columns: candidates.iter().map(empty).collect(), target, ..Self::default() }
    }

    pub fn add(&mut self, mut batch: StagedBatch) -> Result<()> {
        for pair in self.columns.iter_mut().zip(&mut batch.columns) {
            match pair {
                (Seen::Number(total), Staged::Number(facts, _)) => total.add(facts),
                (Seen::Serial(all), Staged::Serial(values)) => all.extend(std::mem::take(values)),
                (Seen::Levels(levels), Staged::Levels(text, tallies)) => {
                    let merge = |(level, (rows, weight)): (String, (usize, f64))| {
                        // Every row of this level may have been dropped.
                        (rows > 0).then(|| {
                            let entry = levels.entry(level);
                            let (code, total) = (entry.index(), entry.or_default());
                            *total = (total.0 + rows, total.1 + weight);
                            code as u32
                        })
                    };
                    let local = std::mem::take(&mut text.levels).into_iter().zip(std::mem::take(tallies));
                    let shared: Vec<u32> = local.map(merge).map(Option::unwrap_or_default).collect();
                    text.codes.iter_mut().for_each(|code| *code = shared[*code as usize]);
                }
                _ => unreachable!("every batch is staged by the same plan"),
            }
        }
        let spellings = std::mem::take(&mut batch.facts.spellings);
        let mut shared = vec![None; spellings.len()];
        for label in batch.facts.labels.iter_mut().filter(|_| !spellings.is_empty()) {
            let code = *shared[*label as usize].get_or_insert_with(|| {
                let entry = self.spellings.entry(spellings[*label as usize].clone());
                (entry.index(), entry.or_default()).0
            });
            self.spellings[code] += 1;
            *label = code as f32;
        }
        self.unlabelled += batch.unlabelled;
        self.totals += batch.facts.totals;
        self.incomplete += batch.incomplete;
        self.batches.push(batch);
        read::check_class_count(&self.target, self.spellings.len())
    }

    /// Forgets a column that is not among the numbers.
    pub fn remove_column(&mut self, index: usize) {
        self.columns.remove(index);
        self.batches.iter_mut().for_each(|batch| drop(batch.columns.remove(index)));
    }
}

/// Where one column's cells go among the sparse columns.
enum Placement {
    Number { mean: f64, gap_column: u32 },
    Levels(Vec<u32>),
}

pub fn assemble(
    table: &dyn Table,
    options: &ColumnOptions,
    row_columns: RowColumns,
    candidates: &[Candidate],
    mut gathered: Gathered,
    mut notes: Vec<String>,
) -> Result<Encoded> {
    let rows: usize = gathered.batches.iter().map(|batch| batch.rows).sum();
    notes.insert(0, format!("read {} of {}", counted(rows, "row"), table.description()));
    for (count, reason) in [(gathered.unlabelled, "no target"), (gathered.incomplete, "a gap")] {
        notes.extend((count > 0).then(|| format!("skipped {} with {reason}", counted(count, "row"))));
    }
    if rows == 0 {
        bad_input!(
            "{} has no rows to train on{}",
            table.name(),
            notes[1..].iter().map(|note| format!(": {note}")).collect::<String>()
        );
    }
    describe(candidates, &gathered.columns, rows, &mut notes);
    let spellings: Vec<_> = gathered.spellings.iter().map(|(label, &rows)| (label.as_str(), rows)).collect();
    let (classes, class_of) = match row_columns.trials {
        Some(_) => (vec!["0".into(), "1".into()], Vec::new()),
        None => classes::from_spellings(&gathered.target, &spellings, options.positive.as_deref())?,
    };

    let dense_columns = gathered.columns.iter().filter(|seen| matches!(seen, Seen::Number(_))).count();
    let (mut dense_features, mut sparse_features) = (Vec::new(), Vec::new());
    let (mut rules, mut placements, mut factors) = (Vec::new(), Vec::new(), Vec::new());
    for (candidate, seen) in candidates.iter().zip(std::mem::take(&mut gathered.columns)) {
        let (feature, first_sparse) = ((dense_features.len() + sparse_features.len()) as u32, sparse_features.len());
        let rule = match seen {
            Seen::Number(facts) => {
                dense_features.push(feature);
                sparse_features.extend((facts.gaps > 0).then_some(feature + 1));
                placements.push(Placement::Number { mean: facts.mean(), gap_column: first_sparse as u32 });
                let date_format =
                    if let Kind::Date(format) = &candidate.kind { Some(format.pattern.clone()) } else { None };
                Rule::Number { mean: facts.mean(), has_gaps: facts.gaps > 0, date_format }
            }
            Seen::Levels(seen) => {
                let (rule, level_of) = sort_levels(seen, options.min_count);
                let Rule::Levels { levels, .. } = &rule else { unreachable!() };
                if feature as usize + levels.len() > MAX_FEATURES {
                    bad_input!("{} has too many levels. Pool the rare ones with --min-count", quoted(&candidate.name));
                }
                sparse_features.extend(feature..feature + levels.len() as u32);
                placements
                    .push(Placement::Levels(level_of.iter().map(|level| (first_sparse + level) as u32).collect()));
                factors.push(factor(&candidate.name, levels, dense_columns + first_sparse, options)?);
                rule
            }
            Seen::Serial(_) => unreachable!("a serial column is left out or read again"),
        };
        rules.push(ColumnRule { name: candidate.name.clone(), rule });
    }
    let is_factor =
        |name: &String| rules.iter().any(|rule| rule.name == *name && matches!(rule.rule, Rule::Levels { .. }));
    if let Some((name, _)) = options.references.iter().find(|(name, _)| !is_factor(name)) {
        bad_input!(
            "--reference names {}, which is not a column of levels. If it holds numbers, add --categorical",
            quoted(name)
        );
    }

    let finish = |batch| finish_batch(batch, &placements, &class_of, !sparse_features.is_empty());
    let blocks = gathered.batches.into_par_iter().map(finish).collect();
    let encoder = TableEncoder {
        header: table.has_header(),
        width: table.columns().len(),
        row_columns,
        missing_tokens: table.style().missing_tokens.clone(),
        columns: rules,
    };
    Ok(Encoded {
        matrix: Matrix::new(blocks, sparse_features.len(), classes.len()).into(),
        feature_names: Some(encoder.columns.iter().flat_map(ColumnRule::feature_names).collect()),
        encoder: Encoder::Table(encoder),
        classes,
        features: dense_features.len() + sparse_features.len(),
        feature_of_column: [dense_features, sparse_features].concat(),
        factors,
        totals: gathered.totals,
        narrowed: gathered.narrowed && dense_columns > 0,
        notes,
    })
}

/// Says which columns were read as something other than plain numbers.
fn describe(candidates: &[Candidate], columns: &[Seen], rows: usize, notes: &mut Vec<String>) {
    let mut note = |what: &str, applies: &dyn Fn(&Kind, &Seen) -> bool| {
        let names = candidates.iter().zip(columns).filter(|(candidate, seen)| applies(&candidate.kind, seen));
        let names = listed(names.map(|(candidate, _)| &candidate.name));
        notes.extend((!names.is_empty()).then(|| format!("{what}: {names}")));
    };
    let number = |seen: &Seen, test: &dyn Fn(&NumberFacts) -> bool| matches!(seen, Seen::Number(facts) if test(facts));
    note("read as levels", &|kind, _| *kind == Kind::Levels);
    note("read as dates, in days since 1970", &|kind, _| matches!(kind, Kind::Date(_)));
    note("read as numbers, without their separators and signs (5% is 0.05)", &|_, seen| {
        number(seen, &|facts| facts.formatted.is_some())
    });
    note("gaps filled with the mean, and marked by a feature", &|_, seen| number(seen, &|facts| facts.gaps > 0));
    note("kept, though it counts the rows (use --ignore to leave it out)", &|kind, seen| {
        *kind == Kind::Number && rows > 2 && number(seen, &|facts| facts.count.is_some())
    });
    note("levels that differ only in letter case are kept apart in", &|_, seen| {
        let Seen::Levels(levels) = seen else { return false };
        levels.keys().map(|level| level.to_lowercase()).collect::<HashSet<_>>().len() < levels.len()
    });
}

/// The rule for a column of levels, and the level of each distinct cell.
fn sort_levels(seen: Levels, min_count: usize) -> (Rule, Vec<usize>) {
    let total: f64 = seen.values().map(|tally| tally.1).sum();
    let mut level_of = vec![0; seen.len()];
    let (mut common, mut rare, mut empty) = (Vec::new(), Vec::new(), Vec::new());
    for (code, (cell, (rows, weight))) in seen.into_iter().enumerate() {
        let is_rare = rows < min_count || (min_count > 1 && cell == POOLED);
        let list = if cell.is_empty() || cell == MISSING {
            &mut empty
        } else if is_rare {
            &mut rare
        } else {
            &mut common
        };
        list.push((cell, code, weight / total));
    }
    classes::sort_names(&mut common, |entry| &entry.0);
    classes::sort_names(&mut rare, |entry| &entry.0);
    let (mut levels, mut shares) = (Vec::new(), Vec::new());
    let alone = common.iter().map(|entry| (entry.0.as_str(), std::slice::from_ref(entry)));
    for (name, members) in
        alone.chain([(POOLED, &rare[..]), (MISSING, &empty[..])]).filter(|(_, members)| !members.is_empty())
    {
        members.iter().for_each(|&(_, code, _)| level_of[code] = levels.len());
        shares.push(members.iter().map(|member| member.2).sum());
        levels.push(name.to_owned());
    }
    (Rule::Levels { levels, shares, pooled: rare.into_iter().map(|entry| entry.0).collect() }, level_of)
}

fn factor(name: &str, levels: &[String], first: usize, options: &ColumnOptions) -> Result<Factor> {
    let column_of = |wanted: &str| levels.iter().position(|level| level == wanted).map(|level| first + level);
    let reference =
        options.references.iter().rfind(|(column, _)| column == name).map(|(_, level)| match column_of(level) {
            Some(column) => Ok(column),
            None => bad_input!(
                "--reference: {} has no level {}. Use one of {}",
                quoted(name),
                quoted(level),
                listed(levels)
            ),
        });
    Ok(Factor { columns: first..first + levels.len(), reference: reference.transpose()?, missing: column_of(MISSING) })
}

fn finish_batch(batch: StagedBatch, placements: &[Placement], class_of: &[usize], has_sparse: bool) -> Block {
    let StagedBatch { rows, numbers, columns, mut facts, .. } = batch;
    let (mut gaps, mut levels) = (Vec::new(), Vec::new());
    for pair in columns.iter().zip(placements) {
        match pair {
            (Staged::Number(_, rows), Placement::Number { mean, gap_column }) => {
                gaps.push((*mean, &rows[..], *gap_column))
            }
            (Staged::Levels(text, _), Placement::Levels(column_of)) => levels.push((&text.codes, column_of)),
            _ => unreachable!("placements follow the columns"),
        }
    }
    let dense = numbers.finish(rows, gaps.iter().map(|&(mean, rows, _)| (mean, rows)));
    let sparse = has_sparse.then(|| {
        let mut marks: Vec<_> =
            gaps.iter().flat_map(|&(_, rows, column)| rows.iter().map(move |&row| (row as usize, column))).collect();
        marks.sort_unstable();
        let mut indices = Vec::with_capacity(rows * levels.len() + marks.len());
        let (mut starts, mut marks) = (Vec::with_capacity(rows + 1), marks.into_iter().peekable());
        starts.push(0);
        for row in 0..rows {
            indices.extend(levels.iter().map(|(codes, column_of)| column_of[codes[row] as usize]));
            indices.extend(std::iter::from_fn(|| marks.next_if(|mark| mark.0 == row)).map(|mark| mark.1));
            starts.push(indices.len() as u64);
        }
        Sparse::new(starts.into(), indices.into(), None)
    });
    if !class_of.is_empty() {
        facts.labels.iter_mut().for_each(|label| *label = class_of[*label as usize] as f32);
    }
    Block {
        weights: facts.weights.map(Into::into),
        offsets: facts.offsets.map(Into::into),
        ..Block::new(dense, sparse, facts.labels.into())
    }
}
