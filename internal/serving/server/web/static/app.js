// Signs in, and shows the page that the address names.

import {account, call} from './api.js';
import {hideConsole, showConsole} from './console.js';
import {byId, fill, on, reporting} from './dom.js';
import {showNotebook} from './notebook.js';

const themes = ['auto', 'light', 'dark'];

function useTheme(theme) {
  localStorage.setItem('theme', theme);
  document.documentElement.dataset.theme = theme;
  fill(byId('theme'), `Theme: ${theme}`);
}

const route = reporting(async () => {
  const [, page, name = ''] = location.hash.match(/^#(notebook|console)(?:\/(.*))?$/) ?? ['', 'notebook'];
  for (const id of ['notebook', 'console']) {
    byId(id).hidden = id !== page;
    byId(`to-${id}`).ariaCurrent = id === page ? 'page' : null;
  }
  hideConsole();
  await (page === 'console' ? showConsole : showNotebook)(decodeURIComponent(name));
});

// signIn tries each token in turn, and asks for one if none will do.
async function signIn(...tokens) {
  let failure = '';
  for (const token of tokens.filter(Boolean)) {
    try {
      return enter(await (await call('POST', 'login', {}, {token})).json());
    } catch (error) {
      failure = error.status === 403 ? 'That token is wrong, or its link has been used.' : error.message;
    }
  }
  fill(byId('login-error'), failure);
  byId('login').hidden = false;
  byId('token').focus();
}

function enter({user, token}) {
  byId('you-token').value = account.token = token;
  fill(byId('you-name'), user);
  byId('login').hidden = true;
  fill(byId('account'), user).hidden = document.querySelector('nav').hidden = false;
  addEventListener('hashchange', route);
  addEventListener('keydown', event => {
    const page = event.altKey && !event.ctrlKey && {1: '#notebook', 2: '#console'}[event.key];
    if (page) {
      event.preventDefault();
      location.hash = page;
    }
  });
  route();
}

on('login', 'submit', event => {
  event.preventDefault();
  return signIn(byId('token').value.trim());
});
on('theme', 'click', () => useTheme(themes[(themes.indexOf(localStorage.getItem('theme')) + 1) % themes.length]));
on('show-keys', 'click', () => byId('keys').showModal());
on('account', 'click', () => byId('you').showModal());
on('sign-out', 'click', () => {
  account.token = '';
  location.reload();
});
for (const id of ['keys', 'you']) on(id, 'click', event => event.target === byId(id) && byId(id).close());

useTheme(localStorage.getItem('theme') ?? 'auto');
const invitation = new URLSearchParams(location.search).get('access_token');
history.replaceState(null, '', location.pathname + location.hash);
signIn(invitation, account.token);
