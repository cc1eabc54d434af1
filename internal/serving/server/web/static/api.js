// Calls the server. The token travels in a header and never in a cookie, so no other site can make a call.

export const account = {
  get token() { return localStorage.getItem('token') ?? ''; },
  set token(token) { localStorage.setItem('token', token); },
};

export async function call(method, path, query = {}, options = {}) {
  const headers = {Authorization: `Bearer ${options.token ?? account.token}`};
  const response = await fetch(`api/${path}?${new URLSearchParams(query)}`, {method, headers, ...options}).catch(error => {
    throw error.name === 'AbortError' ? error : new Error('The server cannot be reached.');
  });
  if (!response.ok) throw Object.assign(new Error((await response.text()).trim()), {status: response.status});
  return response;
}

export const get = async (path, query) => (await call('GET', path, query)).json();

// runCell yields a script's events as they come.
export const runCell = (sql, parameters, signal) => events('POST', 'run', {}, {body: JSON.stringify({sql, ...parameters}), signal});

// readTable yields events with the first rows of a flow's changing table.
export const readTable = (name, table, signal) => events('GET', 'flow/table', {name, table}, {signal});

// readResult yields events with all rows of a table that a cell has shown in part.
export const readResult = (id, signal) => events('GET', 'result', {id}, {signal});

async function* events(...request) {
  const response = await call(...request);
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = '', chunk; !(chunk = await reader.read()).done;) {
    const lines = chunk.value.split('\n');
    lines[0] = rest + lines[0];
    rest = lines.pop();
    yield* lines.map(line => JSON.parse(line));
  }
}
