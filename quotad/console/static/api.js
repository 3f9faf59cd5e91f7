// Calls the daemon. Amounts arrive as finished text, and are never turned into numbers.

const TOKEN_KEY = "quotad-token";

export function setToken(token) {
  if (token) sessionStorage.setItem(TOKEN_KEY, token);
  else sessionStorage.removeItem(TOKEN_KEY);
}

export function hasToken() {
  return sessionStorage.getItem(TOKEN_KEY) !== null;
}

export function queryOf(values) {
  const query = String(new URLSearchParams(Object.entries(values).filter(([, value]) => value)));
  return query && `?${query}`;
}

export async function get(name, values = {}) {
  const headers = hasToken() ? { Authorization: `Bearer ${encodeURIComponent(sessionStorage.getItem(TOKEN_KEY))}` } : {};
  const response = await fetch(`api/${name}${queryOf(values)}`, { headers }).catch(() => {
    throw new Error("the daemon is not answering");
  });
  if (response.ok) return response.json();
  if (response.status === 401) dispatchEvent(new Event("token-refused"));
  const isJson = response.headers.get("Content-Type") === "application/json";
  throw new Error(isJson ? (await response.json()).error : await response.text());
}
