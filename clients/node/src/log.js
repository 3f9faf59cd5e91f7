export function log(level, msg, fields) {
  console.error(JSON.stringify({ time: new Date(), level, msg, ...fields }));
}
