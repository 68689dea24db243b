//! Expands `#[projection]`.
//!
//! The attribute removes the `#[on(…)]` marks from an `impl` block, and builds the entry that `loom::export!`
//! lists from the marked methods.

use std::collections::BTreeSet;

use proc_macro2::TokenStream as Tokens;
use quote::{quote, quote_spanned};
use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::{Attribute, Error, FnArg, LitStr, Signature, Token};

use crate::state::{self, StateBlock};

pub(crate) fn expand(options: Tokens, item: Tokens) -> Tokens {
    state::expand("projection", &["on"], options, item, entry)
}

fn entry(block: &StateBlock) -> syn::Result<Tokens> {
    let StateBlock { state, id, version, description, methods } = block;
    let mut handled = BTreeSet::new();
    let mut handlers = Vec::new();
    for method in methods {
        let run = runner(&method.function.sig)?;
        for mark in &method.marks {
            for event_type in event_types(mark)? {
                if !handled.insert(event_type.value()) {
                    let message = format!("`{}` already has a handler", event_type.value());
                    return Err(Error::new_spanned(event_type, message));
                }
                handlers.push(quote!(::loom::export::EventHandler { event_type: #event_type, run: #run }));
            }
        }
    }
    if handlers.is_empty() {
        return Err(Error::new_spanned(
            state,
            "a projection needs a method that is marked `#[on(\"TYPE\")]`",
        ));
    }
    // The crate's version is no default, because a changed handler would then keep the old rows.
    let version = match version {
        Some(version) => quote!(::core::option::Option::Some(#version)),
        None => quote!(::core::option::Option::None),
    };

    Ok(quote! {
        impl #state {
            const LOOM_HANDLERS: &'static [::loom::export::EventHandler<Self>] = &[#(#handlers),*];

            #[doc(hidden)]
            pub const ENTRY: ::loom::export::FlowEntry = ::loom::export::Entry {
                id: #id,
                description: #description,
                version: "",
                schemas: || ::loom::export::projection_schemas(#version, Self::LOOM_HANDLERS),
                run: |json| ::loom::export::run_projection(#id, json, Self::LOOM_HANDLERS),
            };
        }
    })
}

fn event_types(mark: &Attribute) -> syn::Result<Punctuated<LitStr, Token![,]>> {
    mark.parse_args_with(Punctuated::parse_separated_nonempty)
        .map_err(|_| Error::new_spanned(mark, "name the types of the events, as in `#[on(\"PAID\")]`"))
}

/// Returns the closure that calls the method with a state and an unparsed event.
fn runner(sig: &Signature) -> syn::Result<Tokens> {
    let reject = |message| Err(Error::new_spanned(sig, message));
    if sig.asyncness.is_some() {
        return reject("a projection's handler cannot be async, because it only computes the next state");
    }
    let function = &sig.ident;
    let call = match sig.inputs.iter().collect::<Vec<_>>()[..] {
        [FnArg::Receiver(_)] => quote!(Self::#function(state)),
        [FnArg::Receiver(_), FnArg::Typed(event)] => {
            let parsed = quote_spanned!(event.ty.span()=> ::loom::export::parse_event);
            quote!(Self::#function(state, #parsed(_event)?))
        }
        _ => return reject("a projection's handler takes `&mut self`, and at most a `loom::Event`"),
    };
    Ok(quote!(|state, _event| ::loom::export::Folded::into_result(#call)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mistake_gets_an_error_that_names_it() {
        let cases = [
            (quote!(impl A { fn f(&mut self) {} }), "needs a method"),
            (quote!(impl A { #[on] fn f(&mut self) {} }), "name the types"),
            (quote!(impl A { #[on(PAID)] fn f(&mut self) {} }), "name the types"),
            (quote!(impl A { #[on("X")] async fn f(&mut self) {} }), "cannot be async"),
            (quote!(impl A { #[on("X")] fn f(event: E) {} }), "takes `&mut self`"),
            (
                quote!(impl A { #[on("X")] fn f(&mut self) {} #[on("Y", "X")] fn g(&mut self) {} }),
                "already has",
            ),
        ];
        for (item, error) in cases {
            let expanded = expand(Tokens::new(), item).to_string();
            assert!(expanded.contains("compile_error") && expanded.contains(error), "{error}: {expanded}");
        }
    }
}
