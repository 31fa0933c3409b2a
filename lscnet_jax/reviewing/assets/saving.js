/** A leading apostrophe keeps a spreadsheet from running text as a formula. */
function csvCell(value) {
  if (typeof value === "number") return String(value);
  const text = /^(\s*[=+\-@]|[\t\r])/.test(value) ? `'${value}` : value;
  return /[",;\t\r\n]|^\s/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

/** A relabelled item has two rows: it is the new class, and it is not the old one. */
function rowsOf(item, mark) {
  const isWholeFile = item.start === 0 && item.end === null;
  const where = [item.path, isWholeFile ? "" : item.start, item.end ?? ""];
  const rows = [];
  if (mark.verdict !== "rejected") rows.push([...where, mark.label, mark.verdict]);
  if (mark.verdict !== "confirmed") rows.push([...where, `-${item.label}`, "rejected"]);
  return rows;
}

function byFileAndTime(a, b) {
  return (a.path > b.path) - (a.path < b.path) || a.start - b.start;
}

function reviewTable(items, marks) {
  const reviewed = items.filter((item) => marks.of(item)).sort(byFileAndTime);
  const rows = reviewed.flatMap((item) => rowsOf(item, marks.of(item)));
  const lines = new Set(rows.map((row) => row.map(csvCell).join(",")));
  return ["path,start,end,label,verdict", ...lines, ""].join("\r\n");
}

function download(name, text) {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([text], { type: "text/csv" }));
  link.download = name;
  link.click();
}
