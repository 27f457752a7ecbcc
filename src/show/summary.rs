//! A model as text: its coefficients, and how well it fits.

use crate::{ErrorKind, Estimate, Model, show};

/// A larger model shows only its strongest coefficients.
const SHOWN: usize = 2_100;

impl Model {
    /// The table that `wlogit summary` prints.
    pub fn summary(&self) -> String {
        let (names, rows) = coefficients(self, SHOWN);
        let remarks: String =
            remarks(self, SHOWN).iter().map(|remark| crate::error::printable(remark) + "\n").collect();
        format!("{}\n{}\n{remarks}", show::table(names, rows), show::pairs(facts(self)))
    }
}

pub fn warning(model: &Model) -> Option<String> {
    (model.fit.status != crate::Status::Converged)
        .then(|| format!("this model did not converge: its status is {}", model.fit.status))
}

/// The number of columns that hold names, and the table with its heading.
pub fn coefficients(model: &Model, most: usize) -> (usize, Vec<Vec<String>>) {
    let estimates: Vec<Estimate> = match model.outputs() * model.width() <= most {
        true => model.estimates().collect(),
        false => (0..model.outputs().min(most))
            .map(|k| model.estimate(k, None))
            .chain(model.strongest(most).into_iter().map(|(k, j)| model.estimate(k, Some(j))))
            .collect(),
    };
    let has_errors = model.standard_errors.is_some();
    let mut rows = vec![
        ["class", "feature", "estimate", "std. error", "z", "p", "2.5%", "97.5%", "odds ratio"]
            .map(String::from)
            .to_vec(),
    ];
    for estimate in estimates {
        let cell = |value: Option<f64>, show: fn(f64) -> String| value.map_or_else(String::new, show);
        let p = |p: f64| {
            if p >= 1e-4 {
                format!("{p:.4}")
            } else if p >= 1e-300 {
                format!("{p:.1e}")
            } else {
                "<1e-300".into()
            }
        };
        let bound = |side: usize| cell(estimate.interval.map(|interval| interval[side]), show::number);
        let tests = [
            cell(estimate.standard_error, show::number),
            cell(estimate.z, |z| format!("{z:.2}")),
            cell(estimate.p, p),
            bound(0),
            bound(1),
        ];
        rows.push(
            [
                &[estimate.class, estimate.feature, show::number(estimate.estimate)][..],
                &tests,
                &[show::number(estimate.odds_ratio)],
            ]
            .concat(),
        );
    }
    for row in &mut rows {
        row.drain(if has_errors { 0..0 } else { 3..8 });
        row.drain(..usize::from(model.outputs() == 1));
    }
    (1 + usize::from(model.outputs() > 1), rows)
}

pub fn facts(model: &Model) -> Vec<(&'static str, String)> {
    let (goodness, fit, penalty) = (model.goodness(), &model.fit, &model.penalty);
    let mut facts = vec![("rows", fit.rows.to_string())];
    facts.extend((model.outputs() == 1).then(|| ("positive class", model.classes[1].clone())));
    let sizes = [
        ("log-likelihood", Some(goodness.log_likelihood)),
        ("deviance", Some(goodness.deviance)),
        ("null deviance", Some(goodness.null_deviance)),
    ];
    facts.extend(
        sizes
            .into_iter()
            .chain([("AIC", goodness.aic), ("BIC", goodness.bic)])
            .filter_map(|(name, value)| Some((name, format!("{:.3}", value?)))),
    );
    facts.push(("pseudo-R² (McFadden)", format!("{:.4}", goodness.pseudo_r2)));
    facts.extend((penalty.lambda > 0.0).then(|| ("penalty", describe_penalty(model))));
    facts.push(("status", fit.status.to_string()));
    facts
}

pub fn describe_penalty(model: &Model) -> String {
    let penalty = &model.penalty;
    let parts = [
        Some(format!("lambda {:.4e}", penalty.lambda)),
        (penalty.l1_ratio > 0.0).then(|| format!("L1 ratio {}", penalty.l1_ratio)),
        penalty.standardize.then(|| "standardised".into()),
        penalty.columns.as_ref().map(|columns| format!("on {}", crate::error::counted(columns.len(), "feature"))),
        model.path.as_ref().map(|path| {
            let judge = if path.folds == 1 { "validation data".into() } else { format!("{} folds", path.folds) };
            format!("chosen by {judge} (held-out log loss {:.6})", path.log_loss[path.chosen])
        }),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}

pub fn remarks(model: &Model, most: usize) -> Vec<String> {
    let all = model.outputs() * model.width();
    let has_blanks =
        model.standard_errors.iter().flat_map(|errors| errors.coefficients.iter().flatten()).any(Option::is_none);
    let remarks = [
        (all > most).then(|| format!("Of {all} coefficients, only the strongest non-zero ones are shown. `wlogit summary --json` has all.")),
        model.fit.no_standard_errors.as_ref().map(|reason| format!("There are no standard errors, because {reason}.")),
        has_blanks.then(|| "Estimates of 0 without a standard error are held there: references, constants, and what other columns determine.".into()),
        (has_blanks && model.fit.status == crate::Status::Separated).then(|| "Any other value without a standard error has no finite estimate, because some rows are separated.".into()),
        (model.fit.error_kind == ErrorKind::Sandwich).then(|| "The weights are not whole numbers, so the standard errors are sandwich errors.".into()),
        model.penalty.columns.as_ref().map(|columns| format!("These have no estimate, because some rows are separated. Their values are penalised, and only serve to predict: {}.", crate::error::listed(columns))),
    ];
    remarks.into_iter().flatten().collect()
}
