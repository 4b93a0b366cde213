//! Launches and errors reach the `log` crate. A logger is global, so this test has a binary of its own.

use std::sync::Mutex;

struct Lines(Mutex<Vec<String>>);

impl log::Log for Lines {
    fn enabled(&self, _: &log::Metadata<'_>) -> bool {
        true
    }

    fn log(&self, record: &log::Record<'_>) {
        self.0.lock().unwrap().push(format!("{} {} {}", record.target(), record.level(), record.args()));
    }

    fn flush(&self) {}
}

#[test]
fn launches_and_errors_are_logged() -> libtensor::Result<()> {
    static LINES: Lines = Lines(Mutex::new(Vec::new()));
    log::set_logger(&LINES).unwrap();
    log::set_max_level(log::LevelFilter::Trace);

    let cx = libtensor::context()?;
    let x = cx.from_slice(&[1, 2], &[1.0f32, -1.0])?.relu()?;
    assert!(x.matmul(&x).is_err());
    let expected = [
        "libtensor TRACE launch relu on device 0",
        "libtensor ERROR matmul: a is [1,2] but b is [1,2]; the inner sizes differ",
    ];
    assert_eq!(*LINES.0.lock().unwrap(), expected);
    Ok(())
}
