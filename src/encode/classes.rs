//! From the spellings of a target to sorted classes, and back.

use crate::Result;
use crate::error::{bad_input, listed, quoted};
use crate::read::number::{self, Cell, Decimal, Style};
use std::collections::HashMap;

/// The classes of a target, in order.
pub struct ClassNames<'a>(pub &'a [String]);

/// The value of a label or level, if it is a number.
pub fn value_of(label: &str) -> Option<f64> {
    let as_number = |decimal| number::plain(label.as_bytes(), decimal);
    as_number(Decimal::Point)
        .or_else(|| as_number(Decimal::Comma).filter(|value| value.fract() == 0.0 && !label.ends_with(",000")))
        .filter(|value| value.is_finite())
}

/// Sorts as numbers if all are numbers, else as text.
pub fn sort_names<T>(items: &mut [T], name: impl Fn(&T) -> &str) {
    if items.iter().all(|item| value_of(name(item)).is_some()) {
        // The bits of a float, flipped so that they order as it does.
        let rank = |value: f64| if value < 0.0 { !value.to_bits() } else { value.to_bits() | 1 << 63 };
        items.sort_by_cached_key(|item| (value_of(name(item)).map(rank), name(item).to_owned()));
    } else {
        items.sort_by(|a, b| name(a).cmp(name(b)));
    }
}

/// Whether a label means that there is none. `others` are all the target's spellings.
pub fn is_missing<'a>(label: &str, mut others: impl Iterator<Item = &'a str>, style: &Style) -> bool {
    let mut among_numbers =
        || style.classify(label) == Cell::Missing && others.all(|other| style.classify(other) != Cell::Word);
    style.is_missing(label) || among_numbers()
}

/// The classes, and the class of each of the spellings. Those come with their numbers of rows.
pub fn from_spellings(
    target: &str,
    spellings: &[(&str, usize)],
    positive: Option<&str>,
) -> Result<(Vec<String>, Vec<usize>)> {
    let group_by = |key: &dyn Fn(&str) -> String| {
        let mut groups: HashMap<String, Vec<usize>> = HashMap::new();
        spellings.iter().enumerate().for_each(|(index, (label, _))| groups.entry(key(label)).or_default().push(index));
        groups.into_values().collect::<Vec<_>>()
    };
    // Whole numbers are kept apart by their digits, which f64 may not hold.
    let canonical = |label: &str| match (label.parse::<i128>(), value_of(label)) {
        (Ok(whole), _) => whole.to_string(),
        (_, Some(value)) => (value + 0.0).to_string(),
        _ => label.to_owned(),
    };
    let caseless = Some(group_by(&|label| canonical(label).to_lowercase())).filter(|groups| groups.len() == 2);
    let commonest =
        |group: &[usize]| group.iter().map(|&index| spellings[index]).max_by_key(|&(label, count)| (count, label));
    let groups = caseless.unwrap_or_else(|| group_by(&canonical)).into_iter();
    let mut groups: Vec<_> = groups.map(|group| (commonest(&group).expect("a member").0.to_owned(), group)).collect();
    sort_names(&mut groups, |(name, _)| name);

    let mut classes: Vec<String> = groups.iter().map(|(name, _)| name.clone()).collect();
    match &classes[..] {
        [] => bad_input!("{target} has no labels: there are no rows, or every label is missing"),
        [only] => {
            bad_input!("{target} has a single class, {}. Training needs rows of more than one class", quoted(only))
        }
        _ => {}
    }
    let undotted =
        |class: &String| class.strip_suffix('.').is_some_and(|stem| classes.iter().any(|other| other == stem));
    if classes.len() <= 4
        && let Some(dotted) = classes.iter().find(|class| undotted(class))
    {
        bad_input!(
            "{target} has the label {} both with and without its final dot. Spell each class one way",
            quoted(dotted)
        );
    }
    let rows: usize = spellings.iter().map(|(_, count)| count).sum();
    let fractional = classes.iter().all(|class| value_of(class).is_some())
        && classes.iter().any(|class| value_of(class).is_some_and(|value| value.fract() != 0.0));
    if classes.len() > 20 && (fractional || classes.len() > rows / 2) {
        let count = classes.len();
        bad_input!(
            "{target} has {count} distinct values in {rows} rows, so it is a measurement or an id. The target must be a class"
        );
    }
    if let Some(positive) = positive {
        let Some(class) = ClassNames(&classes).find(positive).filter(|_| classes.len() == 2) else {
            bad_input!(
                "--positive {} must name one of two classes, but {target} has {}",
                quoted(positive),
                listed(&classes)
            );
        };
        classes.swap(class, 1);
        groups.swap(class, 1);
    }
    let mut class_of = vec![0; spellings.len()];
    for (class, (_, members)) in groups.iter().enumerate() {
        members.iter().for_each(|&index| class_of[index] = class);
    }
    Ok((classes, class_of))
}

impl ClassNames<'_> {
    /// The class of a label: as it is spelt, as a number, or for two classes in any letter case.
    fn find(&self, label: &str) -> Option<usize> {
        let (position, value) =
            (|matches: &dyn Fn(&str) -> bool| self.0.iter().position(|class| matches(class)), value_of(label));
        position(&|class| class == label)
            .or_else(|| position(&|class| value.is_some() && value_of(class) == value))
            .or_else(|| position(&|class| self.0.len() == 2 && class.to_lowercase() == label.to_lowercase()))
    }

    /// Beside a class 1, both 0 and −1 mean the other class, unless the data has both.
    fn twin(&self, label: &str, spellings: &[String]) -> Option<usize> {
        let other = [(0.0, "-1"), (-1.0, "0")].into_iter().find(|&(value, _)| value_of(label) == Some(value))?.1;
        let is_free = |twin: &usize| spellings.iter().all(|spelling| self.find(spelling) != Some(*twin));
        self.find(other).filter(|_| self.0.len() == 2 && self.find("1").is_some()).filter(is_free)
    }

    /// Turns each row's index into `spellings` into its class. `place` says where a row stands.
    pub fn recode(&self, spellings: &[String], labels: &mut [f32], place: impl Fn(usize) -> String) -> Result<()> {
        let mut class_of = vec![None; spellings.len()];
        for (row, label) in labels.iter_mut().enumerate() {
            let (class, spelling) = (&mut class_of[*label as usize], &spellings[*label as usize]);
            *class = class.or_else(|| self.find(spelling).or_else(|| self.twin(spelling, spellings)));
            let Some(class) = *class else {
                let (place, spelling, classes) = (place(row), quoted(spelling), listed(self.0));
                bad_input!(
                    "{place}: the label {spelling} is not one of the model's, {classes}. Spell it as in training"
                )
            };
            *label = class as f32;
        }
        Ok(())
    }
}
