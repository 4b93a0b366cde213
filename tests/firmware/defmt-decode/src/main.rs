//! `defmt-decode PROGRAM.elf FRAMES` prints each frame as its level and its message.

use defmt_decoder::{DecodeError, Table};
use std::{env, error::Error, fs};

fn main() -> Result<(), Box<dyn Error>> {
    let [_, program, frames] = &env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: defmt-decode PROGRAM.elf FRAMES".into());
    };
    let table = Table::parse(&fs::read(program)?)?.ok_or("the program has no .defmt section")?;
    let mut decoder = table.new_stream_decoder();
    decoder.received(&fs::read(frames)?);
    loop {
        match decoder.decode() {
            Ok(frame) => {
                println!("{} {}", frame.level().map_or("-", |level| level.as_str()), frame.display_message())
            }
            Err(DecodeError::UnexpectedEof) => return Ok(()),
            Err(error) => return Err(error.into()),
        }
    }
}
