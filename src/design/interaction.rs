//! Products of the features of several variables.

use super::cache::Cache;
use super::{Coding, Entries, Features, Piece, UNSEEN, Variable};
use foldhash::HashMap;
use serde::{Deserialize, Serialize};

/// The products that were not zero in some row of training. Those of dense features alone come first.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Combinations {
    /// The numbers of the variables.
    pub variables: Vec<usize>,
    /// For each product, the feature of each variable.
    pub factors: Vec<Vec<u32>>,
    #[serde(skip)]
    by_key: Cache<HashMap<u64, u32>>,
}

/// A value of a product or, before any is taken, of a feature.
#[derive(Clone, Copy)]
struct Product {
    row: u32,
    /// The features are its digits, with each variable's width for a base.
    key: u64,
    value: f64,
}

impl Combinations {
    /// With no products yet.
    pub fn of(variables: Vec<usize>) -> Self {
        Self { variables, factors: Vec::new(), by_key: Cache::default() }
    }

    /// The number of possible products, if keys can tell them apart.
    pub fn most(&self, all: &[Variable]) -> Option<u64> {
        self.variables.iter().try_fold(1u64, |most, &variable| most.checked_mul(all[variable].coding.width() as u64))
    }

    /// Takes the products with these keys.
    pub fn adopt(&mut self, keys: impl IntoIterator<Item = u64>, all: &[Variable]) {
        for mut key in keys {
            let mut factors = vec![0; self.variables.len()];
            for (factor, &variable) in factors.iter_mut().zip(&self.variables).rev() {
                let width = all[variable].coding.width() as u64;
                *factor = (key % width) as u32;
                key /= width;
            }
            self.factors.push(factors);
        }
        let mut factors = std::mem::take(&mut self.factors);
        factors.sort_by_cached_key(|factors| (!self.is_dense(factors, all), self.key(factors, all)));
        self.factors = factors;
    }

    fn key(&self, factors: &[u32], all: &[Variable]) -> u64 {
        let mut key = 0;
        for (&factor, &variable) in factors.iter().zip(&self.variables) {
            key = key * all[variable].coding.width() as u64 + u64::from(factor);
        }
        key
    }

    fn is_dense(&self, factors: &[u32], all: &[Variable]) -> bool {
        factors
            .iter()
            .zip(&self.variables)
            .all(|(&factor, &variable)| (factor as usize) < all[variable].coding.dense_width())
    }

    pub(super) fn dense_width(&self, all: &[Variable]) -> usize {
        self.factors.partition_point(|factors| self.is_dense(factors, all))
    }

    pub(super) fn names<'a>(&'a self, all: &'a [Variable]) -> impl Iterator<Item = String> + 'a {
        self.factors.iter().map(|factors| {
            let names = factors
                .iter()
                .zip(&self.variables)
                .map(|(&factor, &variable)| all[variable].feature_name(factor as usize));
            Vec::from_iter(names).join(":")
        })
    }

    pub(super) fn is_consistent(&self, all: &[Variable]) -> bool {
        let can_interact =
            |&variable: &usize| all.get(variable).is_some_and(|variable| !matches!(variable.coding, Coding::Words(_)));
        let fits = |factors: &Vec<u32>| {
            let is_feature = |(&factor, &variable): (&u32, &usize)| (factor as usize) < all[variable].coding.width();
            factors.len() == self.variables.len() && factors.iter().zip(&self.variables).all(is_feature)
        };
        self.variables.iter().all(can_interact) && self.most(all).is_some() && self.factors.iter().all(fits)
    }

    /// Every product that is not zero, in order of the rows. `coded` has the features of all variables.
    fn products(&self, coded: &[Features], all: &[Variable], rows: usize) -> Vec<Product> {
        let mut products = Vec::from_iter((0..rows as u32).map(|row| Product { row, key: 0, value: 1.0 }));
        for &variable in &self.variables {
            let coding = &all[variable].coding;
            let (starts, features) = by_row(&coded[variable], coding, rows);
            let width = coding.width() as u64;
            let mut longer = Vec::with_capacity(products.len());
            for Product { row, key, value } in products {
                for &(feature, x) in &features[starts[row as usize]..starts[row as usize + 1]] {
                    longer.push(Product { row, key: key * width + u64::from(feature), value: value * x });
                }
            }
            products = longer;
        }
        products
    }

    /// The keys of the products that these rows have.
    pub fn keys_in(&self, coded: &[Features], all: &[Variable], rows: usize) -> foldhash::HashSet<u64> {
        let mut keys = foldhash::HashSet::default();
        for product in self.products(coded, all, rows) {
            keys.insert(product.key);
        }
        keys
    }

    /// A product that training did not have has no feature, and so no effect.
    pub(super) fn apply(&self, coded: &[Features], all: &[Variable], rows: usize) -> Features {
        let by_key = self.by_key.get(|| self.factors.iter().map(|factors| self.key(factors, all)).zip(0..).collect());
        let dense_width = self.dense_width(all) as u32;
        let mut dense = vec![vec![0.0; rows]; dense_width as usize];
        let mut listed_rows = Vec::new();
        let mut features = Vec::new();
        let mut values = Vec::new();
        for Product { row, key, value } in self.products(coded, all, rows) {
            match by_key.get(&key) {
                Some(&feature) if feature < dense_width => dense[feature as usize][row as usize] = value,
                Some(&feature) => {
                    listed_rows.push(row);
                    features.push(feature - dense_width);
                    values.push(value);
                }
                None => {}
            }
        }
        let values = values.iter().any(|&value| value != 1.0).then_some(values);
        Features {
            dense: dense.into_iter().map(Piece::Column).collect(),
            sparse: Entries::Listed { rows: listed_rows, features, values },
        }
    }
}

/// Where each row's features start, and the (feature, value) of all that are not zero.
/// An unseen level is a mixture of all levels, by their shares.
fn by_row(coded: &Features, coding: &Coding, rows: usize) -> (Vec<usize>, Vec<(u32, f64)>) {
    let mut sparse = vec![None; rows];
    coded.sparse.for_each(|row, feature, _| sparse[row] = Some(feature));
    let mut starts = vec![0];
    let mut features = Vec::with_capacity(rows);
    for (row, sparse) in sparse.into_iter().enumerate() {
        for (feature, piece) in (0..).zip(&coded.dense) {
            let Piece::Column(values) = piece else { panic!("a variable of an interaction was packed") };
            if values[row] != 0.0 {
                features.push((feature, values[row]));
            }
        }
        match (sparse, coding) {
            (Some(UNSEEN), Coding::Levels(levels)) => features.extend((0..).zip(levels.shares.iter().copied())),
            (Some(feature), _) => features.push((coded.dense.len() as u32 + feature, 1.0)),
            (None, _) => {}
        }
        starts.push(features.len());
    }
    (starts, features)
}
