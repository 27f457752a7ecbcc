//! Turns a survey into an encoder, and has the rows finished by it.

use super::finish::{Blueprint, Placement};
use super::kind::Kind;
use super::stage::{Candidate, NumberFacts};
use super::survey::{Reading, Seen, Survey};
use super::{
    ColumnOptions, ColumnRule, Encoded, Encoder, Factor, Fill, MISSING, POOLED, Rows, Rule, TableEncoder, classes,
};
use crate::Result;
use crate::error::{bad_input, counted, listed, quoted};
use crate::read::{self, Table};

/// A candidate whose kind is still [`Kind::Serial`] is left out.
pub fn assemble(
    table: &dyn Table,
    all_rows: &mut dyn Rows,
    options: &ColumnOptions,
    reading: Reading,
    survey: Survey,
    mut notes: Vec<String>,
) -> Result<Encoded> {
    let (rows, candidates) = (survey.rows, &reading.candidates);
    let held_out = table.rows_set_aside();
    let read = format!("read {} of {}", counted(rows + held_out, "row"), table.description());
    notes.insert(0, if held_out > 0 { format!("{read}, and held out {held_out}") } else { read });
    for (count, reason) in [(survey.unlabelled, "no target"), (survey.incomplete, "a gap")] {
        notes.extend((count > 0).then(|| format!("skipped {} with {reason}", counted(count, "row"))));
    }
    if rows == 0 {
        bad_input!(
            "{} has no rows to train on{}",
            table.name(),
            notes[1..].iter().map(|note| format!(": {note}")).collect::<String>()
        );
    }
    describe(candidates, &survey.columns, rows, &mut notes);
    read::check_class_count(&reading.target(), survey.spellings.counted.len())?;
    let spellings: Vec<_> = survey.spellings.counted.iter().map(|(label, rows)| (label.as_str(), *rows)).collect();
    let (classes, class_of) = match reading.roles.trials {
        Some(_) => (vec!["0".into(), "1".into()], Vec::new()),
        None => classes::from_spellings(&reading.target(), &spellings, options.positive.as_deref())?,
    };

    let dense_columns = survey.columns.iter().filter(|seen| matches!(seen, Seen::Number(_))).count();
    let (mut dense_features, mut sparse_features) = (Vec::new(), Vec::new());
    let (mut rules, mut placements, mut factors) = (Vec::new(), Vec::new(), Vec::new());
    let mut fills = Vec::new();
    for (candidate, seen) in candidates.iter().zip(survey.columns) {
        let (feature, first_sparse) = ((dense_features.len() + sparse_features.len()) as u32, sparse_features.len());
        let rule = match seen {
            _ if candidate.kind == Kind::Serial => {
                placements.push(Placement::LeftOut);
                continue;
            }
            Seen::Number(facts) => {
                if facts.gaps > 0 {
                    let mark = dense_columns + first_sparse;
                    fills.push(Fill { column: dense_features.len(), mark, mean: facts.mean() });
                    sparse_features.push(feature + 1);
                }
                dense_features.push(feature);
                placements.push(Placement::Number { mean: facts.mean(), gap_column: first_sparse as u32 });
                let date_format =
                    if let Kind::Date(format) = &candidate.kind { Some(format.pattern.clone()) } else { None };
                Rule::Number { mean: facts.mean(), has_gaps: facts.gaps > 0, date_format }
            }
            Seen::Levels(seen) => {
                let (rule, column_of) = sort_levels(seen.counted, first_sparse, options.min_count);
                let Rule::Levels { levels, .. } = &rule else { unreachable!() };
                sparse_features.extend(feature..feature + levels.len() as u32);
                placements.push(Placement::Levels(column_of));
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

    let class_of = survey.spellings.counted.into_iter().map(|(label, _)| label).zip(class_of).collect();
    let matrix = all_rows
        .finish(Blueprint { placements, class_of, classes: classes.len(), sparse_columns: sparse_features.len() })?
        .into();
    let encoder = TableEncoder {
        header: table.has_header(),
        width: table.columns().len(),
        row_columns: reading.roles,
        missing_tokens: table.style().missing_tokens.clone(),
        columns: rules,
    };
    Ok(Encoded {
        matrix,
        feature_names: Some(encoder.columns.iter().flat_map(ColumnRule::feature_names).collect()),
        encoder: Encoder::Table(encoder),
        classes,
        features: dense_features.len() + sparse_features.len(),
        feature_of_column: [dense_features, sparse_features].concat(),
        factors,
        fills,
        totals: survey.totals,
        has_fractional_weights: survey.has_fractional_weights,
        narrowed: survey.narrowed && dense_columns > 0,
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
    note("levels that differ only in letter case are kept apart in", &|kind, seen| {
        let (Kind::Levels, Seen::Levels(levels)) = (kind, seen) else { return false };
        levels.counted.iter().map(|(level, _)| level.to_lowercase()).collect::<foldhash::HashSet<_>>().len()
            < levels.counted.len()
    });
}

/// The rule for a column of levels, and the sparse column of each distinct cell. The shares come with the summary.
fn sort_levels(seen: Vec<(String, usize)>, first: usize, min_count: usize) -> (Rule, Vec<(String, usize)>) {
    let (mut levels, mut pooled, mut empty) = (Vec::new(), Vec::new(), Vec::new());
    for (cell, rows) in seen {
        match cell.as_str() {
            "" | MISSING => empty.push(cell),
            _ if rows < min_count || (min_count > 1 && cell == POOLED) => pooled.push(cell),
            _ => levels.push(cell),
        }
    }
    classes::sort_names(&mut levels, String::as_str);
    classes::sort_names(&mut pooled, String::as_str);
    let mut column_of: Vec<_> = levels.iter().cloned().zip(first..).collect();
    for (name, members) in [(POOLED, &pooled), (MISSING, &empty)].into_iter().filter(|(_, members)| !members.is_empty())
    {
        column_of.extend(members.iter().map(|cell| (cell.clone(), first + levels.len())));
        levels.push(name.into());
    }
    (Rule::Levels { levels, shares: Vec::new(), pooled }, column_of)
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
