//! Variance, covariance, correlation and linear regression.
//!
//! Sums of squares cancel badly when values are far from zero. So they are taken of each value's
//! distance from an origin, which moves to the mean whenever the count doubles. That is as stable
//! as Welford's method, without its division for each row.

use arrow::datatypes::DataType;
use bytemuck::{Pod, Zeroable};

use super::cells::{self, Cell};
use super::{Function, plain_type};

pub(super) fn function(name: &str, arguments: &[DataType]) -> Option<Function> {
    let count = match name {
        "var_samp" | "var_pop" | "stddev_samp" | "stddev_pop" => 1,
        "covar_samp" | "covar_pop" | "corr" | "regr_avgx" | "regr_avgy" | "regr_count" | "regr_intercept"
        | "regr_r2" | "regr_slope" | "regr_sxx" | "regr_sxy" | "regr_syy" => 2,
        _ => return None,
    };
    let is_count = name == "regr_count";
    let function =
        cells::function::<Moments>(name, count, if is_count { DataType::Int64 } else { DataType::Float64 });
    let suits = arguments.len() == count
        && arguments.iter().map(plain_type).all(|it| it.is_numeric() || it.is_null());
    suits.then(|| Function { family: (!is_count).then_some("moments"), ..function })
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
struct Moments {
    count: u64,
    origin: [f64; 2],
    sums: [f64; 2],
    squares: [f64; 2],
    products: f64,
}

impl Moments {
    /// The same rows, measured from another origin.
    fn from(mut self, origin: [f64; 2]) -> Self {
        let (count, shift) = (self.count as f64, [0, 1].map(|axis| self.origin[axis] - origin[axis]));
        self.products += shift[0] * self.sums[1] + shift[1] * self.sums[0] + count * shift[0] * shift[1];
        for (axis, shift) in shift.into_iter().enumerate() {
            self.squares[axis] += shift * (2.0 * self.sums[axis] + count * shift);
            self.sums[axis] += count * shift;
        }
        Self { origin, ..self }
    }

    /// Comes before a row, while the count is zero or a power of two.
    #[inline(never)]
    fn move_origin(&mut self, x: f64, y: f64) {
        match self.count {
            0 => self.origin = [x, y],
            16.. => *self = self.centred(),
            _ => {}
        }
    }

    fn centred(self) -> Self {
        self.from([0, 1].map(|axis| self.origin[axis] + self.sums[axis] / self.count as f64))
    }
}

impl Cell for Moments {
    type Value = f64;
    const VALUE_TYPE: DataType = DataType::Float64;

    #[inline(always)]
    fn add(&mut self, x: f64, y: f64) {
        if self.count & self.count.wrapping_sub(1) == 0 {
            std::hint::cold_path();
            self.move_origin(x, y);
        }
        let (x, y) = (x - self.origin[0], y - self.origin[1]);
        self.count += 1;
        self.sums = [self.sums[0] + x, self.sums[1] + y];
        self.squares = [self.squares[0] + x * x, self.squares[1] + y * y];
        self.products += x * y;
    }

    fn merge(&mut self, other: &Self) {
        let (mut large, small) = if self.count >= other.count { (*self, other) } else { (*other, &*self) };
        if small.count > 0 {
            let small = small.from(large.origin);
            large.count += small.count;
            large.sums = [0, 1].map(|axis| large.sums[axis] + small.sums[axis]);
            large.squares = [0, 1].map(|axis| large.squares[axis] + small.squares[axis]);
            large.products += small.products;
            if large.count >= 16 {
                large = large.centred();
            }
        }
        *self = large;
    }

    fn result(&self, function: &str) -> Option<f64> {
        let (count, [x, y]) = (self.count as f64, self.sums);
        if function == "regr_count" {
            return Some(count);
        }
        let divisor = Some(count - f64::from(function.ends_with("samp"))).filter(|&divisor| divisor > 0.0)?;
        // Rounding must not make a square negative, and a NaN must stay one.
        let spread = |squares: f64, sum: f64| {
            Some(squares - sum * sum / count).filter(|it| *it >= 0.0 || it.is_nan()).unwrap_or(0.0)
        };
        let (spreads, together) =
            ([spread(self.squares[0], x), spread(self.squares[1], y)], self.products - x * y / count);
        // A regression takes y first.
        let mean = |axis: usize| self.origin[axis] + self.sums[axis] / count;
        Some(match function {
            "regr_avgy" => mean(0),
            "regr_avgx" => mean(1),
            "regr_syy" => spreads[0],
            "regr_sxx" => spreads[1],
            "regr_sxy" => together,
            "regr_slope" if spreads[1] == 0.0 => f64::NAN,
            "regr_slope" => together / spreads[1],
            "regr_intercept" | "regr_r2" if spreads[1] == 0.0 => return None,
            "regr_intercept" => mean(0) - together / spreads[1] * mean(1),
            "regr_r2" if spreads[0] == 0.0 => 1.0,
            "regr_r2" => self.result("corr")?.powi(2),
            "var_samp" | "var_pop" => spreads[0] / divisor,
            "stddev_samp" | "stddev_pop" => (spreads[0] / divisor).sqrt(),
            "corr" if spreads.contains(&0.0) => f64::NAN,
            // The product of the spreads could overflow.
            "corr" => (together / spreads[0] * (spreads[0] / spreads[1]).sqrt()).clamp(-1.0, 1.0),
            _ => together / divisor,
        })
    }
}
