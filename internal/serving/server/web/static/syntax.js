// Cuts a script into tokens, for colours and for completion.

export const keywords = `load select save run train predict register set connect include process begin end as where options and or not
  from group by order having limit join left right full inner outer cross on using union all distinct with case when then else is null
  true false in like between asc desc over partition qualify exclude lateral view overwrite append ignore errorIfExists partitionBy
  interval exists values`.split(/\s+/);

const reserved = new Set(keywords.map(word => word.toLowerCase()));

const pattern = new RegExp([
  /(?<comment>--.*|\/\*[^]*?(?:\*\/|$))/,
  /(?<string>'''[^]*?(?:'''|$)|'(?:\\[^]|[^'\\])*'?|"(?:\\[^]|[^"\\])*"?)/,
  /(?<quoted>`[^`]*`?)/,
  /(?<variable>\$\{[^}\n]*\}|![a-zA-Z]\w*)/,
  /(?<number>\d+(?:\.\d+)?(?:e[+-]?\d+)?)/,
  /(?<word>[\p{L}_][\p{L}\p{N}_]*)/u,
  /(?<space>\s+)/,
  /(?<sign>[^])/,
].map(part => part.source).join('|'), 'gu');

export function tokenize(text) {
  return [...text.matchAll(pattern)].map(match => {
    let kind = Object.keys(match.groups).find(name => match.groups[name] !== undefined);
    const end = match.index + match[0].length;
    if (kind === 'word' && reserved.has(match[0].toLowerCase())) kind = 'keyword';
    else if (kind === 'word' && (text[end] === '(' || text.startsWith('.`', end))) kind = 'call';
    return {kind, text: match[0], start: match.index, end};
  });
}
