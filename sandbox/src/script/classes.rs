//! Tells `util.types` what kind of object a value is. A script cannot change the answer, as it can that of
//! `instanceof`.

use rquickjs::{Object, Result, Value, function::Func, qjs};

pub fn register(native: &Object<'_>) -> Result<()> {
    native.set("className", Func::from(class_name))
}

/// Returns QuickJS's name for the class of `value`, such as `Map`. Returns `None` for a primitive.
fn class_name(value: Value<'_>) -> Result<Option<String>> {
    if !value.is_object() {
        return Ok(None);
    }
    // QuickJS calls this class `Object`.
    if value.is_proxy() {
        return Ok(Some("Proxy".into()));
    }
    let context = value.ctx().as_raw().as_ptr();
    // SAFETY: every object has a registered class. The atom is freed here, and `Value` frees the string.
    let name = unsafe {
        let atom = qjs::JS_GetClassName(qjs::JS_GetRuntime(context), qjs::JS_GetClassID(value.as_raw()));
        let name = qjs::JS_AtomToString(context, atom);
        qjs::JS_FreeAtom(context, atom);
        Value::from_raw(value.ctx().clone(), name)
    };
    name.get()
}
