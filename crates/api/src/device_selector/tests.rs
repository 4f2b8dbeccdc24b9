use super::*;

fn properties() -> Vec<Property> {
    let property = |name: &str, value| Property { domain: "gpu.example.com".into(), name: name.into(), value };
    vec![
        property("model", PropertyValue::Text("NVIDIA A100".into())),
        property("uuid", PropertyValue::Text("GPU-1".into())),
        property("index", PropertyValue::Integer(3)),
        property("isNew", PropertyValue::Boolean(true)),
        property("compute", PropertyValue::Version("8.6.1".into())),
        property("memory", PropertyValue::Capacity("40Gi".parse().unwrap())),
    ]
}

/// `$A` and `$C` stand for the device's attributes and capacities.
fn compile(expression: &str) -> Result<DeviceSelector, String> {
    let expression = expression
        .replace("$A", "device.attributes['gpu.example.com']")
        .replace("$C", "device.capacity['gpu.example.com']");
    DeviceSelector::compile(&expression)
}

fn evaluate(expression: &str) -> Result<bool, String> {
    let (mut selector, all) = (compile(expression)?, properties());
    let properties = Vec::from_iter(all.iter().filter(|property| selector.reads(property)));
    selector.matches(&DeviceView {
        driver: "gpu.example.com",
        allows_multiple_allocations: false,
        properties: &properties,
    })
}

#[test]
fn selectors_see_a_device_as_in_kubernetes() {
    for expression in [
        "device.driver == 'gpu.example.com' && !device.allowMultipleAllocations",
        "$A.model.lowerAscii().matches('^.*a100$') && $A['index'] > 2 && $A.isNew",
        "$C.memory == quantity('40960Mi') && $C.memory.compareTo(quantity('41Gi')) < 0",
        "$C.memory.isGreaterThan(quantity('40G')) && !$C.memory.isLessThan(quantity('40Gi'))",
        "$C.memory.sub(quantity('39Gi')).add(1).asInteger() == 1073741825 && $C.memory.sign() == 1",
        "!quantity('500m').isInteger() && quantity('500m').asApproximateFloat() == 0.5 && !isQuantity('lots')",
        "$A.compute.isGreaterThan(semver('8.0.0')) && $A.compute.minor() == 6 && $A.compute == semver('8.6.1+build')",
        "semver('v8.06', true) == semver('8.6.0') && !isSemver('8.6') && semver('1.0.0-rc1').isLessThan(semver('1.0.0'))",
        "cel.bind(gpu, $A, gpu.index == 3 && has(gpu.model) && !has(gpu.profile))",
        "!has(device.attributes['other.example.com'].model) && !('other.example.com' in device.attributes)",
        "$A.?profile.orValue('none') == 'none' && $A.?index.orValue(0) == 3 && 'uuid' in $A && $A.index in [1, 3]",
        "size($A) == 5",
        "'gpu.example.com' in device.capacity",
        "cel.bind(all, device.attributes, 'gpu.example.com' in all)",
        "device.capacity[?'gpu.example.com'].hasValue()",
        "$A != device.attributes['other.example.com']",
        "$A.map(name, name.upperAscii()).size() == 5",
        "$A.exists(name, name.startsWith('uu'))",
        "$A['uu' + 'id'] == 'GPU-1'",
    ] {
        assert_eq!(evaluate(expression), Ok(true), "{expression}");
    }
    assert_eq!(evaluate("$A.model == 'H100'"), Ok(false));
}

#[test]
fn a_selector_reads_only_the_properties_that_it_names() {
    let selector = compile("cel.bind(gpu, $A, gpu.model in ['a', 'b']) && $C['memory'].sign() > 0").unwrap();
    let read = Vec::from_iter(properties().into_iter().filter(|it| selector.reads(it)).map(|it| it.name.to_string()));
    assert_eq!(read, ["model", "memory"]);
}

#[test]
fn a_wrong_or_costly_selector_gives_an_error() {
    let list = format!("[{}]", ["0"; 50].join(","));
    for (expression, error) in [
        ("device.driver ==".to_owned(), "is not valid CEL at column"),
        ("$A.colour == 'red'".to_owned(), "colour"),
        ("$A.index".to_owned(), "neither true nor false"),
        ("quantity('lots').sign() == 1".to_owned(), "is not a quantity"),
        (format!("{list}.all(a, {list}.all(b, {list}.all(c, true)))"), "cannot be evaluated"),
        (format!("{}true{}", "(".repeat(5000), ")".repeat(5000)), "is not valid CEL"),
        (format!("{}1 > 0", "1+".repeat(5000)), "is not valid CEL"),
        (" ".repeat(20_000), "is longer than"),
        (format!("cel.bind(v, [1], {}size(v) > 0{})", "cel.bind(v, v + v, ".repeat(24), ")".repeat(24)), "too large"),
        (format!("'aaaa'{} == ''", ".replace('a', 'aaaaaaaaaa')".repeat(9)), "too large"),
    ] {
        // Selectors are evaluated on a thread with a large stack.
        let thread = std::thread::Builder::new().stack_size(STACK_BYTES).spawn(move || evaluate(&expression));
        let found = thread.unwrap().join().unwrap().unwrap_err();
        assert!(found.contains(error), "{found}");
    }
}
