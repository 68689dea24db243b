//! The attributes that `loom-sdk` re-exports.
//!
//! Each leaves its function untouched and declares a type of the same name beside it. Types and
//! functions live in different namespaces, so `charge(order)` is still a plain call, while
//! `charge::step(&order)` is a journaled one with the same input and output types. The type also
//! carries the entry that `loom::export!` lists. All logic stays in the SDK; this crate only names things.

use proc_macro::TokenStream;
use quote::{ToTokens, quote};
use syn::ext::IdentExt;
use syn::parse::Parser;
use syn::{Error, Expr, ExprLit, FnArg, ItemFn, Lit, LitStr, Meta, ReturnType, Signature, Type};

/// Marks an `async fn` as a flow, and defines `NAME::child(&input)` to run it as a child.
///
/// The function takes one deserializable argument, or none, and returns a `Result`. Its doc comment
/// is the flow's description. `id = "…"` and `version = "…"` replace the function's name and the
/// crate's version.
#[proc_macro_attribute]
pub fn flow(options: TokenStream, item: TokenStream) -> TokenStream {
    attach(Role::Flow, options, item)
}

/// Marks a `fn` as a tool, and defines `NAME::step(&input)` to call it from a flow.
///
/// The function takes one deserializable argument, or none, and returns a `Result`. Its doc comment
/// is the tool's description. `id = "…"` and `version = "…"` replace the function's name and the
/// crate's version.
#[proc_macro_attribute]
pub fn tool(options: TokenStream, item: TokenStream) -> TokenStream {
    attach(Role::Tool, options, item)
}

#[derive(Clone, Copy)]
enum Role {
    Flow,
    Tool,
}

/// Keeps the function even on an error, so that one mistake is reported once.
fn attach(role: Role, options: TokenStream, mut item: TokenStream) -> TokenStream {
    let companion = syn::parse(item.clone()).and_then(|function| companion(role, options, &function));
    item.extend(TokenStream::from(companion.unwrap_or_else(Error::into_compile_error)));
    item
}

fn companion(role: Role, options: TokenStream, function: &ItemFn) -> syn::Result<proc_macro2::TokenStream> {
    let ItemFn { vis, sig, .. } = function;
    let name = &sig.ident;
    let (argument, returned) = types(role, sig)?;
    let description = description(function);

    let mut id = name.unraw().to_string();
    let mut version = quote!(::core::env!("CARGO_PKG_VERSION"));
    syn::meta::parser(|option| {
        if option.path.is_ident("id") {
            id = option.value()?.parse::<LitStr>()?.value();
        } else if option.path.is_ident("version") {
            version = option.value()?.parse::<LitStr>()?.into_token_stream();
        } else {
            return Err(option.error("the options are `id = \"…\"` and `version = \"…\"`"));
        }
        Ok(())
    })
    .parse(options)?;

    let export = quote!(::loom::export);
    let (input, body, parameter, sent) = match argument {
        Some(ty) => (quote!(#ty), quote!(#name), quote!(input: &#ty), quote!(input)),
        None => (quote!(#export::NoInput), quote!(|_: #export::NoInput| #name()), quote!(), quote!(&())),
    };
    let value = quote!(<#returned as #export::Returned>::Value);
    let (entry, run, call, future, output) = match role {
        Role::Flow => {
            let output = quote!(<#value as #export::FlowValue<#input>>::Output);
            (quote!(FlowEntry), quote!(run_flow), quote!(child), quote!(Child), output)
        }
        Role::Tool => (quote!(ToolEntry), quote!(run_tool), quote!(step), quote!(Step), value),
    };
    let type_doc = format!("Journaled calls of `{id}`.");
    let call_doc = format!("Runs `{id}` as a {call} of the calling flow.");

    Ok(quote! {
        #[doc = #type_doc]
        #[expect(non_camel_case_types, reason = "it shares the function's name")]
        #vis enum #name {}

        impl #name {
            #[doc(hidden)]
            #vis const ENTRY: #export::#entry = #export::Entry {
                id: #id,
                description: #description,
                version: #version,
                schemas: #export::schemas::<#input, #output>,
                run: |json| #export::#run(#id, json, #body),
            };

            #[doc = #call_doc]
            #vis fn #call(#parameter) -> ::loom::#future<#output> {
                ::loom::#call(#id, #sent)
            }
        }
    })
}

/// The argument's type, if there is one, and the return type.
fn types(role: Role, sig: &Signature) -> syn::Result<(Option<&Type>, &Type)> {
    let refuse = |message| Err(Error::new_spanned(sig, message));
    match (role, sig.asyncness) {
        (Role::Flow, None) => return refuse("a flow is an `async fn`"),
        (Role::Tool, Some(_)) => return refuse("a tool is a plain `fn`; only flows are async"),
        _ => {}
    }
    if !sig.generics.params.is_empty() {
        return refuse("a flow or tool cannot be generic: its schema comes from its types");
    }
    let ReturnType::Type(_, returned) = &sig.output else {
        return refuse("a flow or tool returns a `Result`, such as `loom::Result<()>`");
    };
    match sig.inputs.iter().collect::<Vec<_>>()[..] {
        [] => Ok((None, returned)),
        [FnArg::Typed(argument)] => Ok((Some(&argument.ty), returned)),
        _ => refuse("a flow or tool takes at most one argument; gather the rest in a struct"),
    }
}

fn description(function: &ItemFn) -> String {
    let lines = function.attrs.iter().filter_map(|attribute| match &attribute.meta {
        Meta::NameValue(doc) if doc.path.is_ident("doc") => match &doc.value {
            Expr::Lit(ExprLit { lit: Lit::Str(line), .. }) => Some(line.value().trim().to_owned()),
            _ => None,
        },
        _ => None,
    });
    lines.collect::<Vec<_>>().join("\n")
}
