//! The native functions with which `AsyncLocalStorage` follows promises. Until a script calls
//! `watchPromises`, they cost nothing.

use std::{ffi::c_void, ptr, ptr::NonNull};

use rquickjs::{Ctx, Error, Function, Object, Promise, Result, Value, function::Func, qjs};

use super::sdk_callback;

pub fn register(native: &Object<'_>) -> Result<()> {
    native.set("watchPromises", Func::from(watch_promises))?;
    native.set("addReaction", Func::from(add_reaction))?;
    native.set("runOneJob", Func::from(run_one_job))
}

/// rquickjs can set the hook only while no JavaScript is running, so this calls QuickJS directly.
fn watch_promises(ctx: Ctx<'_>) {
    // SAFETY: the context is alive, and the hook does not use its opaque pointer.
    unsafe {
        let runtime = qjs::JS_GetRuntime(ctx.as_raw().as_ptr());
        qjs::JS_SetPromiseHook(runtime, Some(on_promise_event), ptr::null_mut());
    }
}

unsafe extern "C" fn on_promise_event(
    context: *mut qjs::JSContext,
    event: qjs::JSPromiseHookType,
    promise: qjs::JSValue,
    parent: qjs::JSValue,
    _: *mut c_void,
) {
    let callback = match event {
        qjs::JSPromiseHookType_JS_PROMISE_HOOK_INIT => "onPromiseCreated",
        qjs::JSPromiseHookType_JS_PROMISE_HOOK_BEFORE => "onThenableAdopted",
        _ => return,
    };
    // SAFETY: QuickJS passes the running context.
    let ctx = unsafe { Ctx::from_raw(NonNull::new_unchecked(context)) };
    // SAFETY: QuickJS lends both values for this call, and each `Value` gets a reference of its own.
    let own = |value| unsafe { Value::from_raw(ctx.clone(), qjs::JS_DupValue(context, value)) };
    let called =
        sdk_callback(&ctx, callback).and_then(|call| call.call::<_, ()>((own(promise), own(parent))));
    // A hook cannot throw. Only a lack of stack or memory gets here, and then the caller soon fails too.
    if called.is_err() {
        ctx.catch();
    }
}

/// Works like `promise.then`, but runs none of the script's code, such as the constructor of a subclass.
fn add_reaction<'js>(
    ctx: Ctx<'js>,
    promise: Promise<'js>,
    on_fulfilled: Function<'js>,
    on_rejected: Function<'js>,
) -> Result<()> {
    // SAFETY: QuickJS borrows the arguments, and returns a value that the caller owns.
    let derived = unsafe {
        let context = ctx.as_raw().as_ptr();
        let raw = qjs::JS_PromiseThen(context, promise.as_raw(), on_fulfilled.as_raw(), on_rejected.as_raw());
        Value::from_raw(ctx, raw)
    };
    if derived.is_exception() { Err(Error::Exception) } else { Ok(()) }
}

fn run_one_job(ctx: Ctx<'_>) -> Result<()> {
    let mut context = ctx.as_raw().as_ptr();
    // SAFETY: the context is alive. QuickJS takes a job off the queue before it runs it, so a job may call this.
    let status = unsafe { qjs::JS_ExecutePendingJob(qjs::JS_GetRuntime(context), &raw mut context) };
    if status < 0 { Err(Error::Exception) } else { Ok(()) }
}
