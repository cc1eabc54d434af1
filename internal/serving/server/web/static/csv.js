// Writes a table as CSV for a spreadsheet.

export const isNumeric = ({type}) => /^(tinyint|smallint|int|bigint|float|double|decimal\(.*\))$/.test(type);

const number = /^-?\d+(\.\d+)?(e[+-]?\d+)?$/i;

// An apostrophe keeps a spreadsheet from reading text as a formula. A plain number needs none.
function field(text) {
  if (text === null) return '';
  if (number.test(text)) return text;
  // Where the separator is a semicolon, a spreadsheet may start a cell after one, quoted or not.
  const safe = text.replace(/(^|[;\t\r\n])(?=[\s"]*[=+\-@＝＋－＠])/g, "$1'");
  return `"${safe.replaceAll('"', '""')}"`;
}

export const csvLines = rows => rows.map(row => row.map(field).join(',') + '\r\n').join('');

// The byte-order mark tells Excel that this is UTF-8.
export const csvHeader = columns => '\ufeff' + csvLines([columns.map(column => column.name)]);
