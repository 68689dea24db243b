import { onPress, post } from "./common.js";

onPress(async (button) => {
  const { role } = await post("/sign-in", { name: button.textContent });
  location.assign(`/${role}`);
});
