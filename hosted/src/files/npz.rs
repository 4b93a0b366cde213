//! NumPy's .npz: a zip archive of .npy files, each stored or deflated.
//!
//! Opening reads only their headers. Loading one inflates it straight into its tensor, and checks its CRC.

use super::Bytes;
use super::members::{Member, Members, Table, range_in};
use flate2::bufread::DeflateDecoder;
use flate2::{Crc, CrcReader};
use libtensor_core::formats::{Format, NPY_HEAD_BYTES, describe_npy};
use libtensor_core::{Error, Result, ensure, error};
use rawzip::{CompressionMethod, ErrorKind, ZipArchive, ZipFileHeaderRecord, ZipSliceArchive};
use std::io::{self, Read};
use std::ops::Range;

/// An archive's arrays may come to this many bytes, or to [`MAX_RATIO`] times its size if that is more.
const MAX_INFLATED_BYTES: u64 = 1 << 30;
const MAX_RATIO: u64 = 100;

/// Whether a file starts as a zip does, with a member or with none. A safetensors file may have the
/// same first 4 bytes as the former, but then 4 zeros.
pub fn is_zip(file: &[u8]) -> bool {
    file.starts_with(b"PK\x03\x04") && file.get(4..8) != Some(&[0; 4]) || file.starts_with(b"PK\x05\x06")
}

pub fn open(file: Bytes, path: &str) -> Result<Members> {
    let archive = ZipArchive::from_slice((*file).as_ref()).map_err(damaged)?;
    let most_bytes = MAX_INFLATED_BYTES.max((archive.get_ref().len() as u64).saturating_mul(MAX_RATIO));
    let (mut tensors, mut total_bytes) = (Table::new(), 0u64);
    for record in archive.entries() {
        let record = record.map_err(damaged)?;
        let file_name = String::from_utf8_lossy(record.file_path().as_bytes());
        // macOS zips each file's attributes into that folder, under the file's extension.
        let Some(name) = file_name.strip_suffix(".npy").filter(|name| !name.starts_with("__MACOSX/")) else {
            continue;
        };
        total_bytes = total_bytes.saturating_add(record.uncompressed_size_hint());
        ensure!(
            total_bytes <= most_bytes,
            Limit,
            "the archive inflates to over 1 GiB and over 100 times its size, which is the limit; unzip it first"
        );
        let path = if path.is_empty() { file_name.to_string() } else { format!("{path}/{file_name}") };
        tensors
            .insert(name.into(), member(&archive, &record, &path).map_err(|error| error.in_file(&path)))?;
    }
    ensure!(
        !tensors.rows.is_empty() || archive.entries_hint() == 0,
        Format,
        "this zip has no .npy file in it; if it is a PyTorch .pt file, save it as safetensors"
    );
    Ok(Members { format: Format::Npz, files: vec![file], tensors, metadata: Table::new() })
}

fn member(archive: &ZipSliceArchive<&[u8]>, record: &ZipFileHeaderRecord<'_>, path: &str) -> Result<Member> {
    let method = record.compression_method();
    let deflated = method == CompressionMethod::DEFLATE;
    ensure!(!record.flags().is_encrypted(), Unsupported, "it is encrypted; unzip it first");
    ensure!(
        deflated || method == CompressionMethod::STORE,
        Unsupported,
        "its compression is {}, not deflate; unzip it first",
        method.to_string().as_str()
    );
    let bytes = archive.get_entry(record.wayfinder()).map_err(damaged)?.data();
    let (mut inflated, mut head, mut size_bytes) = (Vec::new(), bytes, bytes.len());
    if deflated {
        DeflateDecoder::new(bytes).take(NPY_HEAD_BYTES as u64).read_to_end(&mut inflated).map_err(corrupt)?;
        (head, size_bytes) = (&inflated, record.uncompressed_size_hint().try_into().unwrap_or(usize::MAX));
    }
    let (entry, data) = describe_npy(head, size_bytes)?;
    let file = *archive.get_ref();
    let zipped = Zipped {
        bytes: range_in(file, bytes),
        deflated,
        header_bytes: data.start,
        size_bytes,
        crc: record.crc32(),
        path: path.into(),
    };
    let data = if deflated { 0..0 } else { range_in(file, &bytes[data]) };
    Ok(Member::new(&entry, 0, data, Some(zipped)))
}

/// One .npy file in the archive.
pub struct Zipped {
    bytes: Range<usize>,
    deflated: bool,
    /// These three are of the file as it was before it was zipped.
    header_bytes: usize,
    size_bytes: usize,
    crc: u32,
    path: String,
}

impl Zipped {
    /// Checks the CRC. If the file is deflated, fills `out` with what follows its header.
    pub fn unpack(&self, archive: &[u8], out: &mut [u8]) -> Result<()> {
        let bytes = &archive[self.bytes.clone()];
        let crc = if self.deflated { self.inflate(bytes, out).map_err(corrupt) } else { Ok(crc_of(bytes)) };
        let checked = crc.and_then(|crc| {
            ensure!(crc == self.crc, Format, "the data is damaged: its CRC is wrong");
            Ok(())
        });
        checked.map_err(|error| error.in_file(&self.path))
    }

    /// Returns the CRC. It stops at the size that the archive states, whatever the stream holds.
    fn inflate(&self, bytes: &[u8], out: &mut [u8]) -> io::Result<u32> {
        let mut file = CrcReader::new(DeflateDecoder::new(bytes).take(self.size_bytes as u64));
        io::copy(&mut file.by_ref().take(self.header_bytes as u64), &mut io::sink())?;
        file.read_exact(out)?;
        io::copy(&mut file, &mut io::sink())?;
        Ok(file.crc().sum())
    }
}

fn crc_of(bytes: &[u8]) -> u32 {
    let mut crc = Crc::new();
    crc.update(bytes);
    crc.sum()
}

fn damaged(error: rawzip::Error) -> Error {
    match error.kind() {
        ErrorKind::MissingEndOfCentralDirectory => {
            error!(Format, "the zip archive is cut off: its end is missing")
        }
        _ => error!(Format, "the zip archive is damaged: {}", error.to_string().as_str()),
    }
}

fn corrupt(_: io::Error) -> Error {
    error!(Format, "the data is damaged: it does not inflate to its size")
}
