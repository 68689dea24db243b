//! Expands `#[entity]`.
//!
//! The attribute removes the `#[handler]` and `#[query]` marks from an `impl` block, and builds two things
//! from the marked methods: the entry that `loom::export!` lists, and a client type with a step for each
//! method.

use proc_macro2::TokenStream as Tokens;
use quote::{ToTokens, format_ident, quote};
use syn::ext::IdentExt;
use syn::{Attribute, Error, FnArg, Ident, ImplItemFn, LitStr, Meta, ReturnType};

use crate::InputTokens;
use crate::state::{self, MarkedMethod, StateBlock};

/// The generated code for one handler or query.
struct MethodTokens {
    /// The name of the request.
    name: String,
    /// The method's `loom::export::Method`.
    entry: Tokens,
    /// The client's method of the same name.
    client_method: Tokens,
}

pub(crate) fn expand(options: Tokens, item: Tokens) -> Tokens {
    state::expand("entity", &["handler", "query"], options, item, entry_and_client)
}

fn entry_and_client(block: &StateBlock) -> syn::Result<Tokens> {
    let StateBlock { state, id, version, description, methods } = block;
    let version = match version {
        Some(version) => version.to_token_stream(),
        None => quote!(::core::env!("CARGO_PKG_VERSION")),
    };
    let mut generated: Vec<MethodTokens> = Vec::new();
    for method in methods {
        let tokens = method_tokens(state, method)?;
        if generated.iter().any(|earlier| earlier.name == tokens.name) {
            let message = format!("another handler or query is already called `{}`", tokens.name);
            return Err(Error::new_spanned(&method.function.sig, message));
        }
        generated.push(tokens);
    }
    if generated.is_empty() {
        return Err(Error::new_spanned(state, "an entity needs a method that is marked `#[handler]`"));
    }
    let entries = generated.iter().map(|method| &method.entry);
    let client_methods = generated.iter().map(|method| &method.client_method);
    let client = format_ident!("{state}Client");
    let client_doc = format!("Lets a flow call one `{id}` entity. Each method returns a step.");
    let constructor_doc = format!("Returns a client of the `{id}` entity that has this key.");

    Ok(quote! {
        impl #state {
            const LOOM_METHODS: &'static [::loom::export::Method<Self>] = &[#(#entries),*];

            #[doc(hidden)]
            pub const ENTRY: ::loom::export::FlowEntry = ::loom::export::Entry {
                id: #id,
                description: #description,
                version: #version,
                schemas: || ::loom::export::entity_schemas(Self::LOOM_METHODS),
                run: |json| ::loom::export::run_entity(#id, json, Self::LOOM_METHODS),
            };

            #[doc = #constructor_doc]
            pub fn entity(key: &str) -> #client {
                #client(::loom::entity(#id, key))
            }
        }

        #[doc = #client_doc]
        #[derive(Clone, Debug)]
        pub struct #client(::loom::EntityRef);

        #[allow(dead_code, reason = "an entity may have callers only outside its crate")]
        impl #client {
            #(#client_methods)*
        }
    })
}

fn method_tokens(state: &Ident, method: &MarkedMethod) -> syn::Result<MethodTokens> {
    let ImplItemFn { vis, sig, .. } = &method.function;
    let reject = |message| Err(Error::new_spanned(sig, message));
    let [mark] = &method.marks[..] else {
        return reject("a method takes only one `#[handler]` or `#[query]`");
    };
    let is_query = mark.path().is_ident("query");
    if is_query && sig.asyncness.is_some() {
        return reject("a query cannot be async, because it only reads the state; make it a `#[handler]`");
    }
    if !sig.generics.params.is_empty() {
        return reject("a handler or query cannot be generic, because its schemas come from its types");
    }
    let ReturnType::Type(_, returned) = &sig.output else {
        return reject("a handler or query must return a `Result`, such as `loom::Result<()>`");
    };
    let function = &sig.ident;
    let name = request_name(mark, function)?;
    // A query gets a shared reference, so the compiler rejects a query that takes `&mut self`.
    let receiver = if is_query { quote!(&*state) } else { quote!(state) };
    let awaited = sig.asyncness.map(|_| quote!(.await));
    let InputTokens { input_type, callee, parameter, argument } = match sig.inputs.iter().collect::<Vec<_>>()
        [..]
    {
        [FnArg::Receiver(_)] => InputTokens {
            input_type: quote!(::loom::export::NoInput),
            callee: quote!(async |_: ::loom::export::NoInput| #state::#function(#receiver) #awaited),
            parameter: quote!(),
            argument: quote!(&()),
        },
        [FnArg::Receiver(_), FnArg::Typed(payload)] => {
            let ty = replace_self(payload.ty.to_token_stream(), state);
            InputTokens {
                callee: quote!(async |payload: #ty| #state::#function(#receiver, payload) #awaited),
                parameter: quote!(payload: &#ty),
                argument: quote!(payload),
                input_type: ty,
            }
        }
        _ => return reject("a handler or query takes `self` by reference, and at most one more argument"),
    };
    let returned = replace_self(returned.to_token_stream(), state);
    let output_type = quote!(<#returned as ::loom::export::Returned>::Value);
    let doc = format!("Calls `{name}` as a step of the calling flow.");

    let entry = quote! {
        ::loom::export::Method {
            name: #name,
            is_query: #is_query,
            schemas: ::loom::export::schemas::<#input_type, #output_type>,
            run: |state, json| ::loom::export::run_method(#name, json, #callee),
        }
    };
    let client_method = quote! {
        #[doc = #doc]
        #vis fn #function(&self, #parameter) -> ::loom::Step<#output_type> {
            self.0.call(#name, #argument)
        }
    };
    Ok(MethodTokens { name, entry, client_method })
}

fn request_name(mark: &Attribute, function: &Ident) -> syn::Result<String> {
    let mut name = function.unraw().to_string();
    if !matches!(mark.meta, Meta::Path(_)) {
        mark.parse_nested_meta(|option| {
            if !option.path.is_ident("name") {
                return Err(option.error("unknown option; expected `name = \"…\"`"));
            }
            name = option.value()?.parse::<LitStr>()?.value();
            Ok(())
        })?;
    }
    Ok(name)
}

/// Writes `state` for each `Self` in a type, because `Self` would mean the client in the client's methods.
fn replace_self(ty: Tokens, state: &Ident) -> Tokens {
    use proc_macro2::{Group, TokenTree};

    let replace = |token| match token {
        TokenTree::Ident(name) if name == "Self" => TokenTree::Ident(state.clone()),
        TokenTree::Group(group) => Group::new(group.delimiter(), replace_self(group.stream(), state)).into(),
        other => other,
    };
    ty.into_iter().map(replace).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mistake_gets_an_error_that_names_it() {
        let cases = [
            (
                quote!(
                    struct A;
                ),
                "belongs on the `impl` block",
            ),
            (
                quote!(
                    impl<T> A<T> {}
                ),
                "no generics",
            ),
            (quote!(impl A { fn f(&self) {} }), "needs a method"),
            (quote!(impl A { #[query] async fn f(&self) -> R {} }), "cannot be async"),
            (quote!(impl A { #[handler] fn f(&mut self) {} }), "must return a `Result`"),
            (quote!(impl A { #[handler] fn f(n: u8) -> R {} }), "takes `self`"),
            (quote!(impl A { #[handler] #[query] fn f(&self) -> R {} }), "only one"),
            (quote!(impl A { #[handler(id = "g")] fn f(&self) -> R {} }), "unknown option"),
            (
                quote!(impl A { #[handler] fn f(&self) -> R {} #[query(name = "f")] fn g(&self) -> R {} }),
                "already called",
            ),
        ];
        for (item, error) in cases {
            let expanded = expand(Tokens::new(), item).to_string();
            assert!(expanded.contains("compile_error") && expanded.contains(error), "{error}: {expanded}");
        }
    }
}
