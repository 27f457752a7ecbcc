//! A model as tables: its coefficients, the tests of its terms, and how well it fits.

use super::sheet::{self, Notation, Sheet, SummaryFormat, p_value, two_decimals};
use crate::error::{counted, quoted};
use crate::stats::{Margins, Role};
use crate::{ErrorKind, Estimate, Model};

/// A larger model shows only its strongest coefficients.
const SHOWN: usize = 2_100;

impl Model {
    /// The tables that `wlogit summary` prints.
    pub fn summary(&self) -> String {
        self.summary_as(SummaryFormat::Text)
    }

    /// The same in any format.
    pub fn summary_as(&self, format: SummaryFormat) -> String {
        if format == SummaryFormat::Csv {
            return all_digits(self).write(format);
        }
        let mut rows = vec![vec!["fit".into(), String::new()]];
        rows.extend(facts(self).into_iter().map(|(name, value)| vec![name.into(), value]));
        rows.drain(..usize::from(format == SummaryFormat::Text));
        let sheets = [Some(coefficients(self, SHOWN)), tests(self), Some(Sheet { names: 2, rows })];
        let mut parts = Vec::from_iter(sheets.iter().flatten().map(|sheet| sheet.write(format)));
        parts.extend(remarks(self, SHOWN).iter().map(|remark| sheet::remark(remark, format)));
        parts.join("\n")
    }
}

pub fn warning(model: &Model) -> Option<String> {
    (model.fit.status != crate::Status::Converged)
        .then(|| format!("this model did not converge: its status is {}", model.fit.status))
}

/// A reference has the estimate 0, and a coefficient that separation leaves open has none.
fn all_digits(model: &Model) -> Sheet {
    let heading = "term,estimate,std_error,z,p,low,high,odds_ratio,odds_low,odds_high".split(',');
    let class = |name: &str| (model.outputs() > 1).then(|| name.to_owned());
    let mut rows = vec![Vec::from_iter(heading.map(String::from).chain(class("class")))];
    for estimate in model.estimates().filter(|estimate| estimate.role != Role::ReferenceClass) {
        let value = Some(estimate.estimate).filter(|_| estimate.role != Role::Separated);
        let [low, high] = [0, 1].map(|side| estimate.interval.map(|interval| interval[side]));
        let [odds, odds_low, odds_high] = [value, low, high].map(|value| value.map(f64::exp));
        let numbers = [value, estimate.standard_error, estimate.z, estimate.p, low, high, odds, odds_low, odds_high];
        let cells = numbers.map(|number| number.map_or(String::new(), |number| format!("{number:?}")));
        rows.push([estimate.feature].into_iter().chain(cells).chain(class(&estimate.class)).collect());
    }
    Sheet { names: 1, rows }
}

/// With more than `most` coefficients, the strongest.
pub fn coefficients(model: &Model, most: usize) -> Sheet {
    let mut estimates: Vec<Estimate> = if model.outputs() * model.width() <= most {
        model.estimates().collect()
    } else {
        let intercepts = (0..model.outputs().min(most)).map(|k| model.estimate(k, None));
        intercepts.chain(model.strongest(most).into_iter().map(|(k, j)| model.estimate(k, Some(j)))).collect()
    };
    estimates.retain(|estimate| estimate.role != Role::ReferenceClass);
    let has_errors = model.standard_errors.is_some();
    let value = |estimate: &Estimate| (estimate.role == Role::Estimated).then_some(estimate.estimate);
    let bound = |side: usize| move |estimate: &Estimate| estimate.interval.map(|interval| interval[side]);
    let size = |estimate: &Estimate| Some(value(estimate)?.abs().max(estimate.standard_error.unwrap_or(0.0)));
    let logs = Notation::for_sizes(estimates.iter().filter_map(size));
    // An intercept gives odds, not a ratio of them.
    let ratios = |estimate: &Estimate| match estimate.feature.as_str() {
        "(intercept)" => [None; 3],
        _ => [value(estimate), bound(0)(estimate), bound(1)(estimate)].map(|log| log.map(f64::exp)),
    };
    let odds = logs.unless_outside(estimates.iter().flat_map(ratios).flatten());

    let column = |cell: &dyn Fn(&Estimate) -> String| Vec::from_iter(estimates.iter().map(cell));
    let in_words = |estimate: &Estimate| match estimate.role {
        Role::Reference => "reference".into(),
        Role::Separated => "separated".into(),
        Role::Aliased => "aliased".into(),
        _ => logs.write(value(estimate)),
    };
    let mut columns = vec![("feature", column(&|estimate| estimate.feature.clone())), ("log odds", column(&in_words))];
    if has_errors {
        columns.push(("std. error", column(&|estimate| logs.write(estimate.standard_error))));
        columns.push(("z", column(&|estimate| two_decimals(estimate.z))));
        columns.push(("p", column(&|estimate| p_value(estimate.p))));
    }
    columns.push(("odds ratio", column(&|estimate| odds.write(ratios(estimate)[0]))));
    if has_errors {
        columns.push(("its 2.5%", column(&|estimate| odds.write(ratios(estimate)[1]))));
        columns.push(("its 97.5%", column(&|estimate| odds.write(ratios(estimate)[2]))));
    }
    if model.outputs() > 1 {
        columns.insert(0, ("class", column(&|estimate| estimate.class.clone())));
    }
    Sheet::of_columns(1 + usize::from(model.outputs() > 1), columns)
}

/// The joint tests, if some term has several coefficients.
pub fn tests(model: &Model) -> Option<Sheet> {
    let tests = model.tests();
    let mut rows = vec![["term", "Wald chi2", "df", "p"].map(String::from).to_vec()];
    for crate::TermTest { term, test } in &tests {
        rows.push(vec![term.clone(), two_decimals(Some(test.chi2)), test.df.to_string(), p_value(Some(test.p))]);
    }
    tests.iter().any(|term| term.test.df > 1).then_some(Sheet { names: 1, rows })
}

pub fn margins(model: &Model, Margins { effects, rows, .. }: &Margins) -> String {
    let notation =
        Notation::for_sizes(effects.iter().map(|effect| effect.effect.abs().max(effect.std_error.unwrap_or(0.0))));
    let column = |cell: &dyn Fn(&crate::Effect) -> String| Vec::from_iter(effects.iter().map(cell));
    let mut columns =
        vec![("name", column(&|effect| effect.name.clone())), ("class", column(&|effect| effect.class.clone()))];
    columns.push(("effect", column(&|effect| notation.write(Some(effect.effect)))));
    if model.covariance.is_some() {
        columns.push(("std. error", column(&|effect| notation.write(effect.std_error))));
        columns.push(("z", column(&|effect| two_decimals(effect.z))));
        columns.push(("p", column(&|effect| p_value(effect.p))));
        columns.push(("2.5%", column(&|effect| notation.write(effect.interval.map(|interval| interval[0])))));
        columns.push(("97.5%", column(&|effect| notation.write(effect.interval.map(|interval| interval[1])))));
    }
    let table = Sheet::of_columns(2, columns).write(SummaryFormat::Text);
    format!(
        "{table}\nThe mean change in the class's probability over {}: for each unit of a number, or against a level's reference.",
        counted(rows, "row")
    )
}

fn describe_errors(model: &Model) -> String {
    let roles = model.design.table().map(|table| &table.roles);
    match model.fit.error_kind {
        ErrorKind::Hessian => "from the Hessian, for independent rows".into(),
        ErrorKind::Sandwich => "sandwich, times n/(n - 1)".into(),
        ErrorKind::Robust => "robust (HC0 sandwich)".into(),
        ErrorKind::Clustered => {
            let by = roles
                .and_then(|roles| roles.cluster.as_deref())
                .map_or(String::new(), |name| format!(" by {}", quoted(name)));
            format!("clustered{by}, in {}", counted(model.fit.clusters.unwrap_or(0), "cluster"))
        }
    }
}

fn describe_weights(model: &Model) -> Option<String> {
    let fit = &model.fit;
    let roles = model.design.table().map(|table| &table.roles);
    let mut parts = Vec::new();
    let name = roles.and_then(|roles| roles.weights.as_deref());
    let is_weighted = name.is_some() || (roles.is_none() && fit.observations != fit.rows as f64 && !fit.is_balanced);
    if is_weighted || fit.has_sampling_weights {
        let kind = if fit.has_sampling_weights || fit.error_kind == ErrorKind::Sandwich {
            "sampling weights"
        } else {
            "counts of rows"
        };
        parts.push(name.map_or(kind.into(), |name| format!("{}, as {kind}", quoted(name))));
    }
    parts.extend(roles.and_then(|roles| roles.trials.as_deref()).map(|name| format!("trials in {}", quoted(name))));
    parts.extend(fit.is_balanced.then(|| "classes balanced".into()));
    (!parts.is_empty()).then(|| parts.join("; "))
}

pub fn facts(model: &Model) -> Vec<(&'static str, String)> {
    let goodness = model.goodness();
    let fit = &model.fit;
    let mut facts = Vec::from_iter(model.target().map(|target| ("target", target.to_owned())));
    if model.outputs() == 1 {
        facts.push(("positive class", model.classes[1].clone()));
    } else if model.has_reference_class() {
        facts.push(("reference class", model.classes[0].clone()));
    }
    facts.push(("rows", fit.rows.to_string()));
    facts.push(("weights", describe_weights(model).unwrap_or_else(|| "none".into())));
    if model.standard_errors.is_some() {
        facts.push(("standard errors", describe_errors(model)));
    }
    let sizes = [
        ("log-likelihood", goodness.log_likelihood),
        ("deviance", goodness.deviance),
        ("null deviance", goodness.null_deviance),
    ];
    for (name, value) in
        sizes.into_iter().chain(goodness.aic.map(|aic| ("AIC", aic))).chain(goodness.bic.map(|bic| ("BIC", bic)))
    {
        facts.push((name, format!("{value:.3}")));
    }
    facts.push(("McFadden's pseudo-R2", format!("{:.4}", goodness.pseudo_r2)));
    if fit.is_firth {
        facts.push(("penalty", "Firth's".into()));
    } else if model.penalty.lambda > 0.0 {
        facts.push(("penalty", describe_penalty(model)));
    }
    facts.push(("status", fit.status.to_string()));
    facts
}

pub fn describe_penalty(model: &Model) -> String {
    let penalty = &model.penalty;
    let mut parts = vec![format!("lambda {:.4e}", penalty.lambda)];
    if penalty.l1_ratio > 0.0 {
        parts.push(format!("L1 ratio {}", penalty.l1_ratio));
    }
    if penalty.standardize {
        parts.push("standardised".into());
    }
    if let Some(columns) = &penalty.columns {
        parts.push(format!("on {}", counted(columns.len(), "feature")));
    }
    if let Some(path) = &model.path {
        let judge = if path.folds == 1 { "validation data".into() } else { format!("{} folds", path.folds) };
        parts.push(format!("chosen by {judge} (held-out log loss {:.6})", path.log_loss[path.chosen]));
    }
    parts.join(", ")
}

pub fn remarks(model: &Model, most: usize) -> Vec<String> {
    let mut remarks = Vec::new();
    let all = model.outputs() * model.width();
    if all > most {
        remarks
            .push(format!("Of {all} coefficients, only the strongest are shown. The CSV and JSON summaries have all."));
    }
    if let Some(reason) = &model.fit.no_standard_errors {
        remarks.push(format!("There are no standard errors, because {reason}."));
    }
    let has = |role: Role| model.standard_errors.is_some() && model.estimates().any(|estimate| estimate.role == role);
    if has(Role::Aliased) {
        remarks.push("Aliased: held at 0, since it is constant or other features determine it.".into());
    }
    if has(Role::Separated) || model.penalty.columns.is_some() {
        remarks.push("Separated: it predicts some rows perfectly, so it has no finite estimate. The model's value for it only serves to predict.".into());
    }
    remarks
}
