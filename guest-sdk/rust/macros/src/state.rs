//! What `#[entity]` and `#[projection]` share. Each reads the `impl` block of a state's type, in which some
//! methods are marked.

use std::mem;

use proc_macro2::TokenStream as Tokens;
use quote::quote;
use syn::ext::IdentExt;
use syn::parse::Parser;
use syn::{Attribute, Error, Ident, ImplItem, ImplItemFn, ItemImpl, LitStr, Type};

use crate::{EXPECTED_ID_OR_VERSION, doc_comment};

/// A method of the block, and the marks that it had.
pub(crate) struct MarkedMethod {
    pub(crate) function: ImplItemFn,
    pub(crate) marks: Vec<Attribute>,
}

/// What an `impl` block and its attribute declare.
pub(crate) struct StateBlock {
    /// The name of the state's type.
    pub(crate) state: Ident,
    pub(crate) id: String,
    pub(crate) version: Option<LitStr>,
    pub(crate) description: String,
    pub(crate) methods: Vec<MarkedMethod>,
}

/// Removes the attributes called `marks` from the block in `item`, and appends what `generate` returns.
///
/// The block is kept even if there is an error. Otherwise every use of its methods would cause another error.
pub(crate) fn expand(
    attribute: &str,
    marks: &[&str],
    options: Tokens,
    item: Tokens,
    generate: fn(&StateBlock) -> syn::Result<Tokens>,
) -> Tokens {
    let Ok(mut block) = syn::parse2::<ItemImpl>(item.clone()) else {
        let message = format!("`#[{attribute}]` belongs on the `impl` block of the {attribute}'s state");
        let error = Error::new_spanned(&item, message);
        return item.into_iter().chain(error.into_compile_error()).collect();
    };
    let methods = take_marks(&mut block, marks);
    let generated = read_block(attribute, options, &block, methods)
        .and_then(|declared| generate(&declared))
        .unwrap_or_else(Error::into_compile_error);
    quote!(#block #generated)
}

fn take_marks(block: &mut ItemImpl, names: &[&str]) -> Vec<MarkedMethod> {
    let is_mark = |attribute: &Attribute| names.iter().any(|name| attribute.path().is_ident(name));
    let mut methods = Vec::new();
    for item in &mut block.items {
        let ImplItem::Fn(function) = item else { continue };
        let marks: Vec<_>;
        (marks, function.attrs) = mem::take(&mut function.attrs).into_iter().partition(is_mark);
        if !marks.is_empty() {
            methods.push(MarkedMethod { function: function.clone(), marks });
        }
    }
    methods
}

fn read_block(
    attribute: &str,
    options: Tokens,
    block: &ItemImpl,
    methods: Vec<MarkedMethod>,
) -> syn::Result<StateBlock> {
    let state = state_name(attribute, block)?.clone();
    let mut id = snake_case(&state.unraw().to_string());
    let mut version = None;
    syn::meta::parser(|option| {
        if option.path.is_ident("id") {
            id = option.value()?.parse::<LitStr>()?.value();
        } else if option.path.is_ident("version") {
            version = Some(option.value()?.parse()?);
        } else {
            return Err(option.error(EXPECTED_ID_OR_VERSION));
        }
        Ok(())
    })
    .parse2(options)?;
    Ok(StateBlock { state, id, version, description: doc_comment(&block.attrs), methods })
}

fn state_name<'a>(attribute: &str, block: &'a ItemImpl) -> syn::Result<&'a Ident> {
    if let Type::Path(state) = &*block.self_ty
        && let Some(name) = state.path.get_ident()
        && block.trait_.is_none()
        && block.generics.params.is_empty()
    {
        return Ok(name);
    }
    let message = format!("`#[{attribute}]` needs a plain `impl NAME`, with no trait and no generics");
    Err(Error::new_spanned(&block.self_ty, message))
}

fn snake_case(name: &str) -> String {
    let mut snake = String::new();
    for (position, character) in name.char_indices() {
        if character.is_uppercase() && position > 0 {
            snake.push('_');
        }
        snake.extend(character.to_lowercase());
    }
    snake
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_default_id_is_in_snake_case() {
        assert_eq!(snake_case("ShoppingCart2"), "shopping_cart2");
    }
}
