//! Estimates how much memory a selector's values can take, without evaluating it.
//!
//! The API server's own estimate does not bound this: it counts the joining of two lists as one step.

use cel::IdedExpr;
use cel::common::ast::{EntryExpr, Expr, LiteralValue, operators};

/// The most characters and list items, over all values of one evaluation.
pub(super) const MAX_SIZE: u64 = 2_000_000;
/// What any part of the device counts as.
const DEVICE_SIZE: u64 = 256;

pub(super) fn total_size(expression: &IdedExpr) -> u64 {
    let mut estimate = Estimate::default();
    estimate.size(expression);
    estimate.total
}

#[derive(Default)]
struct Estimate<'a> {
    /// The innermost last.
    variables: Vec<(&'a str, u64)>,
    total: u64,
}

impl<'a> Estimate<'a> {
    fn sum(&mut self, parts: impl IntoIterator<Item = &'a IdedExpr>) -> u64 {
        parts.into_iter().fold(1, |sum, part| self.size(part).saturating_add(sum))
    }

    fn size(&mut self, expression: &'a IdedExpr) -> u64 {
        let size = match &expression.expr {
            Expr::Literal(LiteralValue::String(text)) => text.inner().len() as u64 + 1,
            Expr::Literal(LiteralValue::Bytes(_)) => super::MAX_BYTES as u64,
            Expr::Literal(_) | Expr::Struct(_) | Expr::Unspecified => 1,
            Expr::Ident(name) => {
                self.variables.iter().rfind(|(known, _)| known == name).map_or(DEVICE_SIZE, |(_, size)| *size)
            }
            Expr::Select(select) => self.size(&select.operand),
            Expr::List(list) => self.sum(&list.elements),
            Expr::Map(map) => self.sum(map.entries.iter().flat_map(|entry| match &entry.expr {
                EntryExpr::MapEntry(entry) => vec![&entry.key, &entry.value],
                EntryExpr::StructField(field) => vec![&field.value],
            })),
            Expr::Call(call) => {
                let (target, arguments) = (self.sum(call.target.as_deref()), self.sum(&call.args));
                match (call.func_name.as_str(), call.args.first().map(|first| &first.expr)) {
                    ("replace" | "join" | "format", _) => target.saturating_mul(arguments),
                    ("range", Some(Expr::Literal(LiteralValue::Int(count)))) => count.inner().unsigned_abs(),
                    ("range", _) => u64::MAX,
                    (operators::LOGICAL_AND | operators::LOGICAL_OR | operators::EQUALS | operators::NOT_EQUALS, _) => {
                        1
                    }
                    _ => target.saturating_add(arguments),
                }
            }
            Expr::Comprehension(it) => {
                // `cel.bind` becomes a loop over an empty list.
                let (range, first, outer) = (self.size(&it.iter_range), self.size(&it.accu_init), self.variables.len());
                let items = [&it.iter_var].into_iter().chain(&it.iter_var2).map(|name| (name.as_str(), range));
                self.variables.extend(items.chain([(it.accu_var.as_str(), first)]));
                let step = self.sum([&it.loop_step]);
                self.variables.push((&it.accu_var, first.saturating_add(step.saturating_mul(range.saturating_sub(1)))));
                let result = self.size(&it.result);
                self.variables.truncate(outer);
                result
            }
        };
        self.total = self.total.saturating_add(size);
        size
    }
}
