//! Asks for confirmation before a destructive change.

/// Only `y` and `yes` confirm. The end of the input counts as no.
pub(crate) fn confirms() -> bool {
    eprint!("Continue (y/n)? ");
    let mut answer = String::new();
    std::io::stdin().read_line(&mut answer).is_ok() && matches!(&*answer.trim().to_lowercase(), "y" | "yes")
}
