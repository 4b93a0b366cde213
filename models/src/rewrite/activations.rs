//! Finding the activations that exporters take apart: GELU in both forms, SiLU and hard swish.
//!
//! Core would fuse their steps into one launch anyway, but one step is quicker than five. Each is `x` times a
//! number times a gate of `x`, and exporters multiply those in any order.

use super::{Finder, Found, inputs};
use crate::Bytes;
use crate::graph::{Attribute, Node, ValueId};
use std::f32::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

/// The most values that a product is taken apart into, on the way too.
const MOST_STEPS: usize = 12;

/// An op of ONNX with one input.
#[derive(Clone, Copy)]
enum Activation {
    Gelu,
    GeluTanh,
    Swish,
    HardSwish,
}

impl Activation {
    fn of(self, x: ValueId) -> Found {
        let by_tanh = || ("approximate".into(), Attribute::Texts(vec![Bytes::new(*b"tanh")]));
        match self {
            Self::Gelu => ("Gelu", x, vec![]),
            Self::GeluTanh => ("Gelu", x, vec![by_tanh()]),
            Self::Swish => ("Swish", x, vec![]),
            Self::HardSwish => ("HardSwish", x, vec![]),
        }
    }
}

/// A number times some values.
struct Product {
    scale: f32,
    factors: Vec<ValueId>,
}

impl Product {
    /// Whether it is `scale` times `x` to this power.
    fn is(&self, scale: f32, x: ValueId, power: usize) -> bool {
        is_near(self.scale, scale) && self.factors == vec![x; power]
    }
}

/// Files state a constant such as the root of 2 to six digits or more.
fn is_near(value: f32, wanted: f32) -> bool {
    (value - wanted).abs() <= 4e-6 * wanted.abs()
}

impl Finder<'_> {
    /// The activation that a node ends.
    pub(super) fn activation(&self, node: &Node) -> Option<Found> {
        let result =
            node.outputs.first().copied().flatten().filter(|_| matches!(node.op(), "Mul" | "Div"))?;
        let Product { scale, factors } = self.product(result, None)?;
        // Any factor may be the gate. The argument may be a product itself, so the gate says what it is.
        factors.iter().filter(|_| scale.is_finite()).find_map(|&gate| {
            let (activation, x, wanted) = self.gate(gate)?;
            let Product { scale, factors } = self.product(result, Some(x))?;
            (is_near(scale, wanted) && (factors == [x, gate] || factors == [gate, x]))
                .then(|| activation.of(x))
        })
    }

    /// The activation whose gate a value is, its argument, and the number that it multiplies both by.
    fn gate(&self, value: ValueId) -> Option<(Activation, ValueId, f32)> {
        let node = self.producers.get(&value)?;
        match node.op() {
            "Sigmoid" => Some((Activation::Swish, inputs::<1>(node, "Sigmoid")?[0], 1.0)),
            "HardSigmoid" => {
                let is_usual = is_near(setting(node, "alpha")?, 1.0 / 6.0)
                    && setting(node, "beta").unwrap_or(0.5) == 0.5;
                is_usual.then_some((Activation::HardSwish, inputs::<1>(node, "HardSigmoid")?[0], 1.0))
            }
            "Clip" => {
                let (shifted, bounds) = match inputs(node, "Clip") {
                    Some([shifted, low, high]) => (shifted, [self.number(low)?, self.number(high)?]),
                    None => (inputs::<1>(node, "Clip")?[0], [setting(node, "min")?, setting(node, "max")?]),
                };
                (bounds == [0.0, 6.0]).then_some((Activation::HardSwish, self.less(shifted, 3.0)?, 1.0 / 6.0))
            }
            _ => {
                let odd = self.less(value, 1.0)?;
                match self.made_by("Erf", odd) {
                    Some([scaled]) => Some((Activation::Gelu, self.over(scaled, FRAC_1_SQRT_2)?, 0.5)),
                    None => {
                        Some((Activation::GeluTanh, self.cubic(self.made_by::<1>("Tanh", odd)?[0])?, 0.5))
                    }
                }
            }
        }
    }

    /// `x`, if the value is `sqrt(2 / pi) (x + 0.044715 x^3)`.
    fn cubic(&self, value: ValueId) -> Option<ValueId> {
        let [a, b] = self.made_by("Add", self.over(value, FRAC_2_SQRT_PI * FRAC_1_SQRT_2)?)?;
        let is_cubic = |&(x, term): &(ValueId, ValueId)| {
            self.product(term, Some(x)).is_some_and(|term| term.is(0.044715, x, 3))
        };
        [(a, b), (b, a)].into_iter().find(is_cubic).map(|(x, _)| x)
    }

    /// `x`, if the value is `x + term`.
    fn less(&self, value: ValueId, term: f32) -> Option<ValueId> {
        let [a, b] = self.made_by("Add", value)?;
        [(a, b), (b, a)].into_iter().find(|&(_, other)| self.number(other) == Some(term)).map(|(x, _)| x)
    }

    /// `x`, if the value is `x * scale`, by one multiplication or division.
    fn over(&self, value: ValueId, scale: f32) -> Option<ValueId> {
        let [a, b] = self.made_by("Mul", value).or_else(|| self.made_by("Div", value))?;
        [a, b]
            .into_iter()
            .find(|&x| self.product(value, Some(x)).is_some_and(|product| product.is(scale, x, 1)))
    }

    /// A value as a product. It is taken apart no further than to `whole`.
    fn product(&self, value: ValueId, whole: Option<ValueId>) -> Option<Product> {
        let (mut product, mut left) = (Product { scale: 1.0, factors: Vec::new() }, vec![value]);
        // The bound also ends a walk around a cycle, which sorting has yet to refuse.
        for _ in 0..MOST_STEPS {
            let Some(value) = left.pop() else { return Some(product) };
            let by_number = |op| self.made_by(op, value).and_then(|[a, b]| Some((a, self.number(b)?)));
            if Some(value) == whole {
                product.factors.push(value);
            } else if let Some(number) = self.number(value) {
                product.scale *= number;
            } else if let Some(pair) = self.made_by::<2>("Mul", value) {
                left.extend(pair);
            } else if let Some((dividend, divisor)) = by_number("Div") {
                product.scale /= divisor;
                left.push(dividend);
            } else if let Some((base, 3.0)) = by_number("Pow") {
                left.extend([base; 3]);
            } else {
                product.factors.push(value);
            }
        }
        None
    }

    /// A constant f32 with no axes. One with an axis could give the result more axes than the argument has.
    fn number(&self, value: ValueId) -> Option<f32> {
        self.float(value)
            .filter(|_| self.values[value].constant.as_ref().is_some_and(|number| number.shape.is_empty()))
    }
}

fn setting(node: &Node, name: &str) -> Option<f32> {
    let Attribute::Floats(list) = node.attribute(name)? else { return None };
    list.first().copied()
}
