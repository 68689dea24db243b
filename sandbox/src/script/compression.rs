//! The native functions behind the compression streams and `node:zlib`.
//!
//! A codec is a JavaScript function that owns its state, so the garbage collector frees that state. Each call
//! produces a bounded amount of output, which lets the SDK stop a small input that expands without limit.

use std::cell::RefCell;

use flate2::{Compress, Compression, Decompress, DecompressError, FlushCompress, FlushDecompress, Status};
use rquickjs::{Ctx, Exception, Function, Object, Result, function::Func};

use super::convert::{Bytes, object};

const MAX_OUTPUT_BYTES: usize = 64 << 10;

pub fn register(native: &Object<'_>) -> Result<()> {
    native.set("newCompressor", Func::from(new_compressor))?;
    native.set("newDecompressor", Func::from(new_decompressor))?;
    native.set("crc32", Func::from(crc32))
}

/// Returns a float, because rquickjs would turn a large `u32` into a negative number.
fn crc32(Bytes(bytes): Bytes, initial: u32) -> f64 {
    let mut hasher = crc32fast::Hasher::new_with_initial(initial);
    hasher.update(&bytes);
    hasher.finalize().into()
}

/// Returns the SDK's `CodecProgress`.
fn progress<'js>(ctx: &Ctx<'js>, status: Status, read: u64, output: Vec<u8>) -> Result<Object<'js>> {
    Ok(object!(ctx, {
        "read": read as u32,
        "hasEnded": status == Status::StreamEnd,
        "mayHaveMore": output.len() == output.capacity(),
        "output": Bytes(output),
    }))
}

fn new_compressor<'js>(
    ctx: Ctx<'js>,
    format: String,
    level: u32,
    window_bits: u8,
    dictionary: Option<Bytes>,
) -> Result<Function<'js>> {
    let level = Compression::new(level);
    let mut compressor = match &*format {
        "gzip" => Compress::new_gzip(level, window_bits),
        format => Compress::new_with_window_bits(level, format == "deflate", window_bits),
    };
    // The gzip format has no dictionaries.
    if let Some(Bytes(dictionary)) = dictionary.filter(|_| format != "gzip") {
        compressor.set_dictionary(&dictionary).map_err(|error| throw(&ctx, &error.to_string()))?;
    }
    let compressor = RefCell::new(compressor);
    Function::new(ctx, move |ctx: Ctx<'js>, Bytes(input): Bytes, flush: u8| {
        // These are zlib's numbers.
        let flush = match flush {
            0 => FlushCompress::None,
            1 => FlushCompress::Partial,
            3 => FlushCompress::Full,
            4 => FlushCompress::Finish,
            _ => FlushCompress::Sync,
        };
        let mut compressor = compressor.borrow_mut();
        let mut output = Vec::with_capacity(MAX_OUTPUT_BYTES);
        let start = compressor.total_in();
        let result = compressor.compress_vec(&input, &mut output, flush);
        let status = result.map_err(|error| throw(&ctx, &error.to_string()))?;
        progress(&ctx, status, compressor.total_in() - start, output)
    })
}

fn new_decompressor<'js>(ctx: Ctx<'js>, format: String, dictionary: Option<Bytes>) -> Result<Function<'js>> {
    // The largest window can read the output of any smaller one.
    const WINDOW_BITS: u8 = 15;
    let mut decompressor = match &*format {
        "gzip" => Decompress::new_gzip(WINDOW_BITS),
        format => Decompress::new_with_window_bits(format == "deflate", WINDOW_BITS),
    };
    // Raw data has no header that could ask for the dictionary.
    if let Some(Bytes(dictionary)) = dictionary.as_ref().filter(|_| format == "deflate-raw") {
        decompressor.set_dictionary(dictionary).map_err(|error| throw_corrupt(&ctx, &error))?;
    }
    let decompressor = RefCell::new(decompressor);
    Function::new(ctx, move |ctx: Ctx<'js>, Bytes(input): Bytes| {
        let mut decompressor = decompressor.borrow_mut();
        let mut output = Vec::with_capacity(MAX_OUTPUT_BYTES);
        let start = decompressor.total_in();
        let status = match decompressor.decompress_vec(&input, &mut output, FlushDecompress::None) {
            Ok(status) => status,
            Err(error) if error.needs_dictionary().is_some() => {
                let Bytes(dictionary) =
                    dictionary.as_ref().ok_or_else(|| throw(&ctx, "Missing dictionary"))?;
                decompressor.set_dictionary(dictionary).map_err(|_| throw(&ctx, "Bad dictionary"))?;
                Status::Ok
            }
            Err(error) => return Err(throw_corrupt(&ctx, &error)),
        };
        progress(&ctx, status, decompressor.total_in() - start, output)
    })
}

fn throw(ctx: &Ctx<'_>, message: &str) -> rquickjs::Error {
    Exception::throw_type(ctx, message)
}

fn throw_corrupt(ctx: &Ctx<'_>, error: &DecompressError) -> rquickjs::Error {
    throw(ctx, error.message().unwrap_or("the compressed data is not valid"))
}
