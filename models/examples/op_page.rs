//! Prints docs/model-ops.md, from the tables of ops. `make generate` runs it.

use libtensor_models::{Format, supported_ops};

fn main() {
    println!("# Ops of models\n");
    println!(
        "`make generate` writes this page. `tensor inspect` says which of a model's ops are not on it, and"
    );
    println!("[models.md](models.md) has the rules that they share.");
    for (title, format) in [("ONNX", Format::Onnx), ("TFLite", Format::Tflite)] {
        let mut ops = supported_ops(format);
        ops.sort_by_key(|(name, _)| (name.contains('.'), name.to_lowercase()));
        println!("\n## {title}\n");
        let mut line = String::new();
        for (name, _) in &ops {
            if line.len() + name.len() > 115 {
                println!("{}", std::mem::take(&mut line).trim_end());
            }
            line += &format!("`{name}` ");
        }
        println!("{}\n\n| op | note |\n|---|---|", line.trim_end());
        ops.iter()
            .filter(|(_, note)| !note.is_empty())
            .for_each(|(name, note)| println!("| `{name}` | {note} |"));
    }
}
