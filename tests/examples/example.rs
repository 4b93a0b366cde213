//! Builds an example against the library, and runs it.

use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::LazyLock;

pub const ROOT: &str = env!("CARGO_MANIFEST_DIR");
const TEMPORARY: &str = env!("CARGO_TARGET_TMPDIR");

const NEEDS: &str = "\
The examples need a C11 and a C++17 compiler (CC and CXX choose them), and classify and faces need stb's headers as <stb/...>.
On Debian and Ubuntu: sudo apt install build-essential libstb-dev";

/// `libtensor.a`: the one that `LIBTENSOR_ARCHIVE` names, else a debug build. Cargo builds no static library for a test.
static ARCHIVE: LazyLock<PathBuf> = LazyLock::new(|| {
    if let Some(path) = std::env::var_os("LIBTENSOR_ARCHIVE") {
        return path.into();
    }
    let target = Path::new(TEMPORARY).parent().unwrap();
    // Tests unwind, so with that setting Cargo reuses the crates that it has just compiled for this one.
    let status = Command::new(env!("CARGO"))
        .args(["build", "--lib", "--config", "profile.dev.panic='unwind'", "--target-dir"])
        .arg(target)
        .current_dir(ROOT)
        .status();
    assert!(status.unwrap().success(), "libtensor.a did not build");
    target.join("debug/libtensor.a")
});

/// The `cc` crate asks for it, since only a build script is told.
static HOST: LazyLock<String> = LazyLock::new(|| {
    let version = Command::new(env!("CARGO")).arg("-vV").output().unwrap().stdout;
    String::from_utf8_lossy(&version).lines().find_map(|line| line.strip_prefix("host: ")).unwrap().into()
});

#[derive(Clone, Copy, PartialEq)]
pub enum Device {
    /// No OpenCL library is to be found.
    Host,
    OpenCl,
}

/// A program, in an empty folder of its own in which it runs.
pub struct Example {
    program: PathBuf,
    pub folder: PathBuf,
}

/// What a run printed.
pub struct Printed {
    pub stdout: String,
    pub stderr: String,
}

impl Example {
    /// Compiles a file of `c-examples/`.
    pub fn build(file: &str) -> Self {
        let (name, extension) = file.split_once('.').unwrap();
        let folder = Path::new(TEMPORARY).join("c-examples").join(name);
        _ = std::fs::remove_dir_all(&folder);
        std::fs::create_dir_all(&folder).unwrap();
        let program = folder.join(name);

        let is_cpp = extension == "cpp";
        let compiler = cc::Build::new()
            .host(&HOST)
            .target(&HOST)
            .out_dir(&folder)
            .cargo_metadata(false)
            .opt_level(0)
            .debug(false)
            .cpp(is_cpp)
            .std(if is_cpp { "c++17" } else { "c11" })
            .include(Path::new(ROOT).join("include"))
            .try_get_compiler()
            .unwrap_or_else(|error| panic!("there is no compiler for {file}: {error}\n{NEEDS}"));
        let output = compiler
            .to_command()
            .arg(Path::new(ROOT).join("c-examples").join(file))
            .arg(&*ARCHIVE)
            .args(["-lpthread", "-ldl", "-lm", "-o"])
            .arg(&program)
            .output()
            .unwrap_or_else(|error| panic!("{} does not run: {error}\n{NEEDS}", compiler.path().display()));
        let log = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success(), "{file} did not build:\n{log}\n{NEEDS}");
        Self { program, folder }
    }

    /// Runs it, and checks its exit code.
    #[track_caller]
    pub fn run(&self, device: Device, arguments: &[&str], code: i32) -> Printed {
        let mut command = Command::new(&self.program);
        command.args(arguments).current_dir(&self.folder);
        if device == Device::Host {
            command.env("OPENCL_DYLIB_PATH", self.folder.join("no-such-library.so"));
        } else if let Err(error) = libtensor::opencl::devices(&Default::default()) {
            panic!(
                "this test needs an OpenCL driver: {error}\nOn Debian and Ubuntu: sudo apt install pocl-opencl-icd"
            );
        }
        let Output { status, stdout, stderr } = command.output().unwrap();
        let [stdout, stderr] = [stdout, stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        assert_eq!(status.code(), Some(code), "{command:?} printed:\n{stdout}{stderr}");
        Printed { stdout, stderr }
    }
}
