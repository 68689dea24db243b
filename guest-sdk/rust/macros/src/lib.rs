//! The `#[flow]`, `#[tool]`, `#[entity]` and `#[projection]` attributes, which `loom-sdk` re-exports.
//!
//! `#[flow]` and `#[tool]` leave their function unchanged and declare a *companion type* with the same name.
//! Types and functions live in different namespaces, so `charge(order)` is still a plain call, while
//! `charge::step(&order)` is a durable step with the same input and output types. The companion type also
//! holds the entry that `loom::export!` lists.
//!
//! The generated code only refers to items in the SDK. All run-time logic belongs there, not in this crate.

mod entity;
mod projection;
mod state;

use proc_macro::TokenStream;
use proc_macro2::TokenStream as Tokens;
use quote::{ToTokens, quote};
use syn::ext::IdentExt;
use syn::parse::Parser;
use syn::{
    Attribute, Error, Expr, ExprArray, ExprLit, FnArg, ItemFn, Lit, LitStr, Meta, ReturnType, Signature, Type,
};

const EXPECTED_ID_OR_VERSION: &str = "unknown option; expected `id = \"…\"` or `version = \"…\"`";

/// Marks an `async fn` as a flow, and defines `NAME::child(&input)`, which runs it as a child.
///
/// The function must take one deserializable argument, or none, and return a `Result`. Its doc comment
/// becomes the flow's description.
///
/// The flow's id is the function's name, and its version is the crate's version. To override either, write
/// `#[loom::flow(id = "…", version = "…")]`.
///
/// To declare the flow's `Request` and `Topic` constants, write `#[loom::flow(requests = […], topics =
/// […])]`.
#[proc_macro_attribute]
pub fn flow(options: TokenStream, item: TokenStream) -> TokenStream {
    expand(Role::Flow, options, item)
}

/// Marks a `fn` as a tool, and defines `NAME::step(&input)`, which calls it from a flow.
///
/// The function must take one deserializable argument, or none, and return a `Result`. Its doc comment
/// becomes the tool's description.
///
/// The tool's id is the function's name, and its version is the crate's version. To override either, write
/// `#[loom::tool(id = "…", version = "…")]`.
#[proc_macro_attribute]
pub fn tool(options: TokenStream, item: TokenStream) -> TokenStream {
    expand(Role::Tool, options, item)
}

/// Marks an `impl` block as an entity, and defines `TYPE::entity(key)`, through which a flow calls it.
///
/// The type is the entity's state. It must implement `Default`, `Serialize`, `Deserialize` and `JsonSchema`.
/// The block's doc comment becomes the entity's description.
///
/// - A method marked `#[handler]` takes `&mut self` and may be `async`. A failure discards its changes.
/// - A method marked `#[query]` takes `&self` and only reads.
///
/// Each takes one more argument, or none, and returns a `Result`. The request has the method's name, unless
/// you write `#[handler(name = "…")]` or `#[query(name = "…")]`.
///
/// The entity's id is the type's name in snake case, and its version is the crate's version. To override
/// either, write `#[loom::entity(id = "…", version = "…")]`.
#[proc_macro_attribute]
pub fn entity(options: TokenStream, item: TokenStream) -> TokenStream {
    entity::expand(options.into(), item.into()).into()
}

/// Marks an `impl` block as a projection, which folds the events of each execution into a state.
///
/// The type is the state. It must implement `Default`, `Serialize` and `Deserialize`.
///
/// A method marked `#[on("TYPE", …)]` handles the events of those types. It takes `&mut self`, and optionally
/// a `loom::Event<Payload>`. It returns nothing or a `Result<()>`.
///
/// The projection's id is the type's name in snake case, unless you write `#[loom::projection(id = "…")]`.
/// The host rebuilds the projection whenever its component changes. With `version = "…"`, the host rebuilds
/// it when that version changes instead.
#[proc_macro_attribute]
pub fn projection(options: TokenStream, item: TokenStream) -> TokenStream {
    projection::expand(options.into(), item.into()).into()
}

#[derive(Clone, Copy)]
enum Role {
    Flow,
    Tool,
}

/// The types in the signature of a flow or a tool.
struct SignatureTypes<'a> {
    /// `None` if the function takes no argument.
    argument: Option<&'a Type>,
    returned: &'a Type,
}

/// The generated code that depends on whether the function takes an argument.
struct InputTokens {
    /// The type that the input's JSON is parsed into.
    input_type: Tokens,
    /// An expression that can be called with an `input_type`, and runs the function.
    callee: Tokens,
    /// The parameter list of `NAME::step` or `NAME::child`.
    parameter: Tokens,
    /// The input that `NAME::step` or `NAME::child` sends.
    argument: Tokens,
}

/// The generated code that differs between a flow and a tool.
struct RoleTokens {
    entry_type: Tokens,
    /// The SDK function that runs the flow or tool when the host calls it.
    runner: Tokens,
    /// `step` or `child`.
    method: Tokens,
    /// The future that `method` returns.
    future_type: Tokens,
    output_type: Tokens,
}

/// Appends the companion type to `item`.
///
/// The function is kept even if there is an error. Otherwise every use of it would cause another error.
fn expand(role: Role, options: TokenStream, mut item: TokenStream) -> TokenStream {
    let companion = syn::parse(item.clone()).and_then(|function| companion_type(role, options, &function));
    item.extend(TokenStream::from(companion.unwrap_or_else(Error::into_compile_error)));
    item
}

fn companion_type(role: Role, options: TokenStream, function: &ItemFn) -> syn::Result<Tokens> {
    let ItemFn { vis, sig, .. } = function;
    let name = &sig.ident;
    let types = signature_types(role, sig)?;
    let description = doc_comment(&function.attrs);

    let mut id = name.unraw().to_string();
    let mut version = quote!(::core::env!("CARGO_PKG_VERSION"));
    // The calls that add the declared requests and topics to the flow's schemas.
    let mut declarations = Tokens::new();
    syn::meta::parser(|option| {
        let is_flow = matches!(role, Role::Flow);
        if option.path.is_ident("id") {
            id = option.value()?.parse::<LitStr>()?.value();
        } else if option.path.is_ident("version") {
            version = option.value()?.parse::<LitStr>()?.into_token_stream();
        } else if is_flow && option.path.is_ident("requests") {
            let requests = option.value()?.parse::<ExprArray>()?.elems.into_iter();
            declarations.extend(
                quote!(.with_requests(::std::vec![#(::loom::export::declare_request(&#requests)),*])),
            );
        } else if is_flow && option.path.is_ident("topics") {
            let topics = option.value()?.parse::<ExprArray>()?.elems.into_iter();
            declarations
                .extend(quote!(.with_topics(::std::vec![#(::loom::export::declare_topic(&#topics)),*])));
        } else if is_flow {
            return Err(option.error("unknown option; expected `id`, `version`, `requests` or `topics`"));
        } else {
            return Err(option.error(EXPECTED_ID_OR_VERSION));
        }
        Ok(())
    })
    .parse(options)?;

    let export = quote!(::loom::export);
    let InputTokens { input_type, callee, parameter, argument } = match types.argument {
        Some(ty) => InputTokens {
            input_type: quote!(#ty),
            callee: quote!(#name),
            parameter: quote!(input: &#ty),
            argument: quote!(input),
        },
        None => InputTokens {
            input_type: quote!(#export::NoInput),
            callee: quote!(|_: #export::NoInput| #name()),
            parameter: quote!(),
            argument: quote!(&()),
        },
    };
    let returned = types.returned;
    let ok_type = quote!(<#returned as #export::Returned>::Value);
    let RoleTokens { entry_type, runner, method, future_type, output_type } = match role {
        Role::Flow => RoleTokens {
            entry_type: quote!(FlowEntry),
            runner: quote!(run_flow),
            method: quote!(child),
            future_type: quote!(Child),
            output_type: quote!(<#ok_type as #export::FlowValue<#input_type>>::Output),
        },
        Role::Tool => RoleTokens {
            entry_type: quote!(ToolEntry),
            runner: quote!(run_tool),
            method: quote!(step),
            future_type: quote!(Step),
            output_type: ok_type,
        },
    };
    let type_doc = format!("Lets a flow run `{id}` as a {method}.");
    let method_doc = format!("Runs `{id}` as a {method} of the calling flow.");

    Ok(quote! {
        #[doc = #type_doc]
        #[expect(non_camel_case_types, reason = "the type has the same name as the function")]
        #vis enum #name {}

        impl #name {
            #[doc(hidden)]
            #vis const ENTRY: #export::#entry_type = #export::Entry {
                id: #id,
                description: #description,
                version: #version,
                schemas: || #export::schemas::<#input_type, #output_type>() #declarations,
                run: |json| #export::#runner(#id, json, #callee),
            };

            #[doc = #method_doc]
            #vis fn #method(#parameter) -> ::loom::#future_type<#output_type> {
                ::loom::#method(#id, #argument)
            }
        }
    })
}

/// Checks that `sig` is valid for `role`, and returns its types.
fn signature_types(role: Role, sig: &Signature) -> syn::Result<SignatureTypes<'_>> {
    let reject = |message| Err(Error::new_spanned(sig, message));
    match (role, sig.asyncness) {
        (Role::Flow, None) => return reject("a flow must be an `async fn`"),
        (Role::Tool, Some(_)) => return reject("a tool must be a plain `fn`; only flows are async"),
        _ => {}
    }
    if !sig.generics.params.is_empty() {
        return reject("a flow or tool cannot be generic, because its schemas come from its types");
    }
    let ReturnType::Type(_, returned) = &sig.output else {
        return reject("a flow or tool must return a `Result`, such as `loom::Result<()>`");
    };
    match sig.inputs.iter().collect::<Vec<_>>()[..] {
        [] => Ok(SignatureTypes { argument: None, returned }),
        [FnArg::Typed(argument)] => Ok(SignatureTypes { argument: Some(&argument.ty), returned }),
        _ => reject("a flow or tool can take at most one argument; put the arguments in a struct"),
    }
}

/// Returns the doc comment among `attributes`, with each line trimmed.
fn doc_comment(attributes: &[Attribute]) -> String {
    let mut lines = Vec::new();
    for attribute in attributes {
        if let Meta::NameValue(doc) = &attribute.meta
            && doc.path.is_ident("doc")
            && let Expr::Lit(ExprLit { lit: Lit::Str(line), .. }) = &doc.value
        {
            lines.push(line.value().trim().to_owned());
        }
    }
    lines.join("\n")
}
