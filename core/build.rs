//! Tells the crate whether a Cortex-M has the DSP extension or Helium, which stable Rust's `cfg` does not.

use std::env;

const WITH_DSP: [&str; 5] = ["cortex-m4", "cortex-m7", "cortex-m33", "cortex-m35p", "star-mc1"];
const WITH_HELIUM: [&str; 3] = ["cortex-m52", "cortex-m55", "cortex-m85"];

/// The values of a `-C` option, however the flags spell it.
fn codegen_values<'a>(flags: &'a str, option: &'a str) -> impl Iterator<Item = &'a str> {
    flags.split('\x1f').filter_map(move |flag| {
        let (name, value) = flag.trim_start_matches("--codegen=").trim_start_matches("-C").split_once('=')?;
        (name.trim().replace('_', "-") == option).then_some(value)
    })
}

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(has_dsp, has_helium, has_helium_floats)");
    let target = env::var("TARGET").unwrap_or_default();
    let flags = env::var("CARGO_ENCODED_RUSTFLAGS").unwrap_or_default();
    if !["thumbv7m-", "thumbv7em-", "thumbv8m.main-"].iter().any(|family| target.starts_with(family)) {
        return;
    }
    let cpu = codegen_values(&flags, "target-cpu").last().unwrap_or_default();
    let mut helium = WITH_HELIUM.contains(&cpu);
    let mut floats = helium;
    let mut dsp = helium || WITH_DSP.contains(&cpu) || target.starts_with("thumbv7em-");
    for feature in codegen_values(&flags, "target-feature").flat_map(|list| list.split(',')) {
        match feature {
            "+dsp" => dsp = true,
            "-dsp" => (dsp, helium) = (false, false),
            "+mve" => (dsp, helium) = (true, true),
            "+mve.fp" => (dsp, helium, floats) = (true, true, true),
            "-mve" | "-fpregs" | "-fpregs16" | "+soft-float" => helium = false,
            // Helium's floats rest on nearly every feature of the FPU but double precision.
            "-fp64" | "-d32" => {}
            _ => floats &= !["-mve", "-vfp", "-fp", "-fullfp16"].iter().any(|name| feature.starts_with(name)),
        }
    }
    for (name, is_set) in [("has_dsp", dsp), ("has_helium", helium), ("has_helium_floats", helium && floats)]
    {
        if is_set {
            println!("cargo::rustc-cfg={name}");
        }
    }
}
