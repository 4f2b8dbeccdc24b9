//! Asking before something is destroyed.

/// Anything but yes is no, the end of the input too.
pub(crate) fn confirms() -> bool {
    eprint!("Go on (y/n)? ");
    let mut answer = String::new();
    std::io::stdin().read_line(&mut answer).is_ok() && matches!(&*answer.trim().to_lowercase(), "y" | "yes")
}
