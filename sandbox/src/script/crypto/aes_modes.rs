//! AES in the modes CTR, CBC and KW, and the GHASH function that GCM adds to CTR.
//!
//! The crate `aes-gcm` fixes the lengths of the IV and the tag at compile time, and cannot take its input in
//! pieces. Scripts need both, so the SDK composes GCM from `ctr` and `ghash`.

use aes::{
    Block,
    cipher::{BlockCipherEncrypt, BlockModeDecrypt, BlockModeEncrypt, KeyInit, KeyIvInit, StreamCipher},
};
use aes_kw::AesKw;
use ghash::{GHash, universal_hash::UniversalHash};

use super::{Result, secret::Secret};
use crate::script::convert::Bytes;

const BLOCK_BYTES: usize = 16;
/// A wrapped key is this much longer than the key.
const WRAP_CHECK_BYTES: usize = 8;

/// Evaluates `$body` with `$Aes` as the cipher for a key of this length.
#[rustfmt::skip]
macro_rules! with_aes {
    ($key:expr, $Aes:ident => $body:expr) => {
        match $key.len() {
            16 => { type $Aes = aes::Aes128; $body }
            24 => { type $Aes = aes::Aes192; $body }
            32 => { type $Aes = aes::Aes256; $body }
            _ => return Err("an AES key must have 128, 192 or 256 bits".into()),
        }
    };
}

/// Encrypts or decrypts `data`, which starts `offset` bytes into its message. Only the last `counter_bits` of
/// `first_counter` count, and they wrap around.
pub fn ctr(key: Secret, first_counter: Bytes, counter_bits: u32, offset: f64, data: Bytes) -> Result<Bytes> {
    let first_counter = u128::from_be_bytes(first_counter.0[..].try_into()?);
    let mask = u128::MAX >> (u128::BITS - counter_bits.clamp(1, u128::BITS));
    let skipped_blocks = offset as u128 / BLOCK_BYTES as u128;
    let skipped_bytes = (offset as u128 % BLOCK_BYTES as u128) as usize;
    let mut buffer = data.0;
    buffer.splice(..0, vec![0; skipped_bytes]);

    let blocks = buffer.len().div_ceil(BLOCK_BYTES) as u128;
    if (skipped_blocks + blocks).saturating_sub(1) > mask {
        return Err("the message is so long that the counter would repeat".into());
    }
    let nonce = first_counter & !mask;
    let count = first_counter.wrapping_add(skipped_blocks) & mask;
    let blocks_before_wrap = (mask - count).saturating_add(1).min(blocks) as usize;
    let wrap_position = buffer.len().min(blocks_before_wrap * BLOCK_BYTES);
    let (before_wrap, after_wrap) = buffer.split_at_mut(wrap_position);
    apply_keystream(&key.0, nonce | count, before_wrap)?;
    if !after_wrap.is_empty() {
        apply_keystream(&key.0, nonce, after_wrap)?;
    }
    buffer.drain(..skipped_bytes);
    Ok(Bytes(buffer))
}

fn apply_keystream(key: &[u8], counter: u128, data: &mut [u8]) -> Result<()> {
    let counter = counter.to_be_bytes();
    with_aes!(key, Aes => ctr::Ctr128BE::<Aes>::new_from_slices(key, &counter)?.apply_keystream(data));
    Ok(())
}

/// Encrypts or decrypts whole blocks. The SDK adds and removes the padding.
pub fn cbc(Secret(key): Secret, iv: Bytes, is_encrypting: bool, mut data: Bytes) -> Result<Bytes> {
    let (blocks, []) = Block::slice_as_chunks_mut(&mut data.0) else {
        return Err("the length of the data is not a multiple of 16 bytes".into());
    };
    with_aes!(key, Aes => if is_encrypting {
        cbc::Encryptor::<Aes>::new_from_slices(&key, &iv.0)?.encrypt_blocks(blocks);
    } else {
        cbc::Decryptor::<Aes>::new_from_slices(&key, &iv.0)?.decrypt_blocks(blocks);
    });
    Ok(data)
}

pub fn key_wrap(Secret(key): Secret, is_wrapping: bool, Bytes(data): Bytes) -> Result<Bytes> {
    let mut buffer = vec![0; data.len() + WRAP_CHECK_BYTES];
    let output = with_aes!(key, Aes => {
        let cipher = AesKw::<Aes>::new_from_slice(&key)?;
        if is_wrapping { cipher.wrap_key(&data, &mut buffer) } else { cipher.unwrap_key(&data, &mut buffer) }
    })?;
    if output.len().min(data.len()) < BLOCK_BYTES {
        return Err("AES-KW wraps only keys of at least 16 bytes".into());
    }
    Ok(Bytes(output.into()))
}

/// Returns the GHASH of both inputs and their lengths, under the hash key that GCM derives from `key`.
pub fn ghash(Secret(key): Secret, additional_data: Bytes, data: Bytes) -> Result<Bytes> {
    let mut hash_key = Block::default();
    with_aes!(key, Aes => Aes::new_from_slice(&key)?.encrypt_block(&mut hash_key));
    let bit_length = |bytes: &Bytes| (bytes.0.len() as u64 * 8).to_be_bytes();
    let lengths = [bit_length(&additional_data), bit_length(&data)];
    let mut hash = GHash::new(&hash_key);
    for part in [&additional_data.0, &data.0, lengths.as_flattened()] {
        hash.update_padded(part);
    }
    Ok(Bytes(hash.finalize().to_vec()))
}
