// The routes that `web-fetch.js` adds to the mock.

export default {
  // Sends one chunk, and never ends the body.
  "GET /endless": (_, response) => {
    response.writeHead(200);
    response.write("start");
  },
};
