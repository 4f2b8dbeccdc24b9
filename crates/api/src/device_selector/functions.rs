//! The functions that a selector may call: the library's, and Kubernetes' functions for quantities and versions.

use cel::common::functions::Function;
use cel::common::types::{CelBool, CelDouble, CelInt, CelString, Type};
use cel::common::value::{CowVal, StaticVal, Val};
use cel::{DeclarationError, Env, ExecutionError, RuntimeOptions, extensions};

use super::values::{Quantity, Version};
use crate::quantity::{ExactQuantity, Format};

/// Of all loops together, for one device. A device has at most 32 properties.
const MAX_ITERATIONS: u64 = 10_000;
const NANOS: i128 = 1_000_000_000;

type Arguments<'b, 'v> = Vec<CowVal<'b, 'v>>;
type Outcome<'b, 'v> = Result<CowVal<'b, 'v>, ExecutionError>;

fn argument<'a, T: StaticVal>(arguments: &'a Arguments, index: usize) -> Result<&'a T, ExecutionError> {
    let value = arguments.get(index).and_then(|value| value.as_ref().downcast_ref());
    value.ok_or_else(ExecutionError::missing_argument_or_target)
}

fn text<'a>(arguments: &'a Arguments) -> &'a str {
    arguments.first().and_then(|value| value.as_ref().downcast_ref::<CelString>()).map_or("", CelString::inner)
}

fn boolean<'b, 'v>(is_true: bool) -> Outcome<'b, 'v> {
    Ok(CowVal::owned(CelBool::from(is_true)))
}

fn integer<'b, 'v>(number: impl TryInto<i64>) -> Outcome<'b, 'v> {
    let number =
        number.try_into().map_err(|_| ExecutionError::function_error("asInteger", "the value is too large"))?;
    Ok(CowVal::owned(CelInt::from(number)))
}

fn order<T: StaticVal + Ord>(arguments: &Arguments) -> Result<std::cmp::Ordering, ExecutionError> {
    Ok(argument::<T>(arguments, 0)?.cmp(argument(arguments, 1)?))
}

fn nanos(arguments: &Arguments, index: usize) -> Result<i128, ExecutionError> {
    let of_integer = || Ok(i128::from(*argument::<CelInt>(arguments, index)?.inner()) * NANOS);
    argument::<Quantity>(arguments, index).map(|quantity| quantity.0.nanos()).or_else(|_| of_integer())
}

fn quantity<'b, 'v>(nanos: i128) -> Outcome<'b, 'v> {
    Ok(CowVal::owned(Quantity(ExactQuantity::from_nanos(nanos, Format::Decimal))))
}

fn whole(arguments: &Arguments) -> Result<Option<i64>, ExecutionError> {
    let nanos = nanos(arguments, 0)?;
    Ok(i64::try_from(nanos / NANOS).ok().filter(|_| nanos % NANOS == 0))
}

/// With a second argument of true, a leading `v`, leading zeros and missing parts are allowed.
fn version(arguments: &Arguments) -> Option<Version> {
    if !argument::<CelBool>(arguments, 1).is_ok_and(|normalizes| *normalizes.inner()) {
        return Version::parse(text(arguments));
    }
    let text = text(arguments).trim_start_matches('v');
    let (numbers, suffix) = text.split_at(text.find(['-', '+']).unwrap_or(text.len()));
    let mut numbers = numbers.splitn(3, '.').map(|number| number.parse::<u64>().ok());
    let [major, minor, patch] = [(); 3].map(|()| numbers.next().unwrap_or(Some(0)));
    Version::parse(&format!("{}.{}.{}{suffix}", major?, minor?, patch?))
}

fn add_comparisons<T: StaticVal + Ord>(environment: &mut Env) -> Result<(), DeclarationError> {
    let comparisons: [(&str, Function); 3] = [
        ("compareTo", |it| integer(order::<T>(&it)? as i8)),
        ("isGreaterThan", |it| boolean(order::<T>(&it)?.is_gt())),
        ("isLessThan", |it| boolean(order::<T>(&it)?.is_lt())),
    ];
    add_methods::<T>(environment, &[T::cel_type()], &comparisons)
}

fn add_methods<T: Val>(
    environment: &mut Env,
    parameters: &[&Type],
    methods: &[(&str, Function)],
) -> Result<(), DeclarationError> {
    for (name, function) in methods {
        let id = format!("{}_{name}_{}", T::cel_type().name(), parameters.first().map_or("", |it| it.name()));
        let parameters = Vec::from_iter(parameters.iter().map(|it| Type::to_owned(it)));
        environment.add_member_overload(name, &id, T::cel_type().to_owned(), parameters, *function)?;
    }
    Ok(())
}

fn add_parsers(environment: &mut Env) -> Result<(), DeclarationError> {
    let parsers: [(&str, Function); 4] = [
        ("quantity", |it| {
            quantity(
                text(&it)
                    .parse::<ExactQuantity>()
                    .map_err(|why| ExecutionError::function_error("quantity", why))?
                    .nanos(),
            )
        }),
        ("isQuantity", |it| boolean(text(&it).parse::<ExactQuantity>().is_ok())),
        ("semver", |it| {
            version(&it)
                .map(CowVal::owned)
                .ok_or_else(|| ExecutionError::function_error("semver", "write a version such as 8.0.0"))
        }),
        ("isSemver", |it| boolean(version(&it).is_some())),
    ];
    let [string, flag] = [CelString::cel_type(), CelBool::cel_type()];
    for (name, function) in parsers {
        environment.add_overload(name, &format!("{name}_string"), vec![string.to_owned()], function)?;
    }
    for (name, function) in &parsers[2..] {
        environment.add_overload(
            name,
            &format!("{name}_string_bool"),
            vec![string.to_owned(), flag.to_owned()],
            *function,
        )?;
    }
    Ok(())
}

pub(super) fn environment() -> Result<Env, DeclarationError> {
    let mut environment = Env::stdlib();
    environment.set_options(RuntimeOptions::default().with_max_iterations(MAX_ITERATIONS));
    for extension in [
        extensions::bindings as fn(&mut Env) -> _,
        extensions::strings,
        extensions::sets,
        extensions::lists,
        extensions::network,
        extensions::two_var_comprehensions,
    ] {
        environment.add_extension(extension)?;
    }
    add_parsers(&mut environment)?;
    add_comparisons::<Quantity>(&mut environment)?;
    add_comparisons::<Version>(&mut environment)?;
    let of_quantity: [(&str, Function); 4] = [
        ("sign", |it| integer(nanos(&it, 0)?.signum())),
        ("isInteger", |it| boolean(whole(&it)?.is_some())),
        ("asInteger", |it| {
            integer(whole(&it)?.ok_or_else(|| ExecutionError::function_error("asInteger", "the value is no integer"))?)
        }),
        ("asApproximateFloat", |it| Ok(CowVal::owned(CelDouble::from(nanos(&it, 0)? as f64 / NANOS as f64)))),
    ];
    add_methods::<Quantity>(&mut environment, &[], &of_quantity)?;
    let arithmetic: [(&str, Function); 2] = [
        ("add", |it| quantity(nanos(&it, 0)?.saturating_add(nanos(&it, 1)?))),
        ("sub", |it| quantity(nanos(&it, 0)?.saturating_sub(nanos(&it, 1)?))),
    ];
    for other in [Quantity::cel_type(), CelInt::cel_type()] {
        add_methods::<Quantity>(&mut environment, &[other], &arithmetic)?;
    }
    let of_version: [(&str, Function); 3] = [
        ("major", |it| integer(argument::<Version>(&it, 0)?.0.major)),
        ("minor", |it| integer(argument::<Version>(&it, 0)?.0.minor)),
        ("patch", |it| integer(argument::<Version>(&it, 0)?.0.patch)),
    ];
    add_methods::<Version>(&mut environment, &[], &of_version)?;
    Ok(environment)
}
