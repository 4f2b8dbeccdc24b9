//! The CEL expressions that select devices in a DeviceClass, a ResourceClaim or the Configuration.
//!
//! Users write them, so their cost is bounded. The size of their values is checked before they run, and loops and
//! time while they run.

mod functions;
mod size;
#[cfg(test)]
mod tests;
mod values;

use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use cel::common::ast::{Expr, LiteralValue, operators};
use cel::{Context, Deadline, Env, IdedExpr, Program, Value};

use crate::quantity::ExactQuantity;

/// Kubernetes' limit.
const MAX_BYTES: usize = 10 << 10;
/// The stack that a thread needs to compile and evaluate the most deeply nested selector.
pub const STACK_BYTES: usize = 64 << 20;
/// The longest that one device may take.
const MAX_TIME: Duration = Duration::from_secs(1);
/// How long a selector may be evaluated before the others get their turn.
const TURN: Duration = Duration::from_secs(1);

static ENVIRONMENT: LazyLock<Result<Arc<Env>, String>> =
    LazyLock::new(|| functions::environment().map(Arc::new).map_err(|error| error.to_string()));

/// An attribute or a capacity of a device.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Property {
    /// The driver's name, unless the ResourceSlice gives another.
    pub domain: Box<str>,
    pub name: Box<str>,
    pub value: PropertyValue,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum PropertyValue {
    Text(Box<str>),
    Integer(i64),
    Boolean(bool),
    Version(Box<str>),
    Capacity(ExactQuantity),
}

/// What a selector sees of a device.
pub struct DeviceView<'a> {
    pub driver: &'a str,
    pub allows_multiple_allocations: bool,
    pub properties: &'a [&'a Property],
}

#[derive(Debug)]
pub struct DeviceSelector {
    program: Program,
    /// The names of the properties that it can read. None if it can read any.
    names: Option<BTreeSet<String>>,
    /// The time that it has taken since [`Self::begin_turn`].
    spent: Duration,
}

impl DeviceSelector {
    pub fn compile(expression: &str) -> Result<Self, String> {
        if expression.len() > MAX_BYTES {
            return Err(format!("is longer than {MAX_BYTES} bytes"));
        }
        let environment = ENVIRONMENT.as_ref()?;
        let program = guarded(|| {
            environment.compile(expression).map_err(|errors| {
                let first = errors.errors.first().map(|error| format!(" at column {}: {}", error.pos.1, error.msg));
                format!("is not valid CEL{}", first.unwrap_or_default())
            })
        })?;
        if size::total_size(program.expression()) > size::MAX_SIZE {
            return Err(
                "may build lists or texts that are too large; compare the device's properties directly".to_owned()
            );
        }
        let mut names = BTreeSet::new();
        let is_known = collect_names(program.expression(), &mut names);
        Ok(Self { program, names: is_known.then_some(names), spent: Duration::ZERO })
    }

    /// False if the property cannot change the result. Devices that differ only in such properties need one evaluation.
    pub fn reads(&self, property: &Property) -> bool {
        self.names.as_ref().is_none_or(|names| names.contains(&*property.name))
    }

    pub fn begin_turn(&mut self) {
        self.spent = Duration::ZERO;
    }

    pub fn is_turn_over(&self) -> bool {
        self.spent >= TURN
    }

    pub fn matches(&mut self, device: &DeviceView) -> Result<bool, String> {
        let started = Instant::now();
        let result = self.evaluate(device);
        self.spent += started.elapsed();
        result
    }

    fn evaluate(&self, device: &DeviceView) -> Result<bool, String> {
        let deadline = Deadline::after(MAX_TIME);
        let mut context = Context::with_env(ENVIRONMENT.clone()?);
        context.set_interrupt(&deadline);
        context.add_variable_as_val("device", values::device(device));
        match guarded(|| self.program.execute(&context).map_err(|error| format!("cannot be evaluated: {error}")))? {
            Value::Bool(matches) => Ok(matches),
            _ => Err("gives neither true nor false".to_owned()),
        }
    }
}

/// The library asserts some things about expressions, and a user's expression must not stop the process.
fn guarded<T>(step: impl FnOnce() -> Result<T, String>) -> Result<T, String> {
    catch_unwind(AssertUnwindSafe(step)).unwrap_or_else(|_| Err("is not supported by Berth's CEL library".to_owned()))
}

/// Adds every field name and text of the expression. Returns false if it may reach a property without naming it.
fn collect_names(expression: &IdedExpr, names: &mut BTreeSet<String>) -> bool {
    let is_literal = |argument: Option<&IdedExpr>| match argument.map(|it| &it.expr) {
        Some(Expr::Call(call)) => matches!(call.func_name.as_str(), "quantity" | "semver"),
        other => matches!(other, Some(Expr::Literal(_) | Expr::List(_))),
    };
    // A domain exists only while it has a property, so whether it exists depends on all of them.
    let may_be_map_of_domains = |argument: Option<&IdedExpr>| match argument.map(|it| &it.expr) {
        Some(Expr::Call(call)) if call.func_name == operators::INDEX => !matches!(
call.args.first().map(|it| &it.expr), Some(Expr::Select(select)) if select.field == "attributes" || select.field == "capacity"),
        _ => true,
    };
    let (is_known, children): (bool, Vec<&IdedExpr>) = match &expression.expr {
        Expr::Literal(LiteralValue::String(text)) => {
            names.insert(text.inner().to_owned());
            return true;
        }
        Expr::Literal(_) | Expr::Ident(_) => return true,
        Expr::Select(select) => {
            names.insert(select.field.clone());
            let is_of_domain = matches!(&select.operand.expr, Expr::Select(_));
            (!(select.test && is_of_domain), vec![&select.operand])
        }
        Expr::List(list) => (list.elements.iter().all(|item| is_literal(Some(item))), list.elements.iter().collect()),
        Expr::Call(call) => {
            let is_known = match call.func_name.as_str() {
                operators::INDEX => is_literal(call.args.get(1)),
                operators::OPT_INDEX | operators::OPT_SELECT => {
                    is_literal(call.args.get(1)) && !may_be_map_of_domains(call.args.first())
                }
                operators::IN => {
                    is_literal(call.args.get(1))
                        || (is_literal(call.args.first()) && !may_be_map_of_domains(call.args.get(1)))
                }
                operators::EQUALS | operators::NOT_EQUALS => call.args.iter().any(|side| is_literal(Some(side))),
                name => !matches!(name, "size" | "format" | "ofNonZeroValue"),
            };
            (is_known, call.target.as_deref().into_iter().chain(&call.args).collect())
        }
        // `cel.bind` becomes a loop over an empty list. A loop over anything but a list may be over the properties.
        Expr::Comprehension(it) => (
            is_literal(Some(&it.iter_range)),
            vec![&it.iter_range, &it.accu_init, &it.loop_cond, &it.loop_step, &it.result],
        ),
        Expr::Map(_) | Expr::Struct(_) | Expr::Unspecified => return false,
    };
    is_known && children.into_iter().all(|child| collect_names(child, names))
}
