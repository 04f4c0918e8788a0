//! Estimating how many distinct values a column has, from two of its blocks.
//!
//! It is a capture-recapture (Lincoln-Petersen) estimate: the fewer values of the second block that
//! are also in the first, the more there are in all. Unlike counting within one sample, that is not
//! misled by equal values lying side by side.

#[derive(Clone, Copy)]
pub(crate) struct Sample {
    /// The mean number of rows in the blocks.
    pub rows: usize,
    /// How many distinct values each has, and how many of those both have.
    pub distinct: [usize; 2],
    pub in_both: usize,
}

impl Sample {
    /// The estimate for a column of so many `rows`.
    pub fn distinct_among(self, rows: u64) -> f64 {
        let [first, second] = self.distinct.map(|count| count as f64);
        let if_all_new = (first + second) / 2.0 * rows as f64 / self.rows as f64;
        (first * second / self.in_both as f64).min(if_all_new).max(1.0)
    }
}
