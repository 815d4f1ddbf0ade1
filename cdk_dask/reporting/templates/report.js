const table = document.querySelector(".sortable");
const headings = [...table.querySelector(".headings").cells];

function sortBy(column) {
  const first = column === 0 ? "ascending" : "descending";
  const second = column === 0 ? "descending" : "ascending";
  const order = headings[column].ariaSort === first ? second : first;
  const sign = order === "ascending" ? 1 : -1;
  const text = (row) => row.cells[column].textContent;
  const number = (row) => parseFloat(text(row).replaceAll(",", ""));
  const byName = (a, b) => sign * text(a).localeCompare(text(b), undefined, { numeric: true });
  // A cell with no value goes last in both orders.
  const byNumber = (a, b) => isNaN(number(a)) - isNaN(number(b)) || sign * (number(a) - number(b)) || 0;
  table.tBodies[0].append(...[...table.tBodies[0].rows].sort(column === 0 ? byName : byNumber));
  headings.forEach((heading, at) => (heading.ariaSort = at === column ? order : null));
  table.parentElement.scrollTop = 0;
}

headings.forEach((heading, column) => {
  heading.addEventListener("click", () => sortBy(column));
  heading.addEventListener("keydown", (event) => ["Enter", " "].includes(event.key) && (event.preventDefault(), sortBy(column)));
});

const dialog = document.querySelector("dialog");
document.querySelector("#images").addEventListener("click", ({ target }) => {
  if (!target.matches(".picture")) return;
  dialog.querySelector(".picture").className = target.className;
  dialog.querySelector("p").replaceChildren(...target.parentElement.querySelector("p").cloneNode(true).childNodes);
  dialog.showModal();
  dialog.scrollTop = 0;
});
dialog.addEventListener("click", (event) => {
  // The second half of a double click lands on the dialog that the first half opened.
  if (event.detail > 1) event.preventDefault();
  else if (event.target === dialog) dialog.close();
});
