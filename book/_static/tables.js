// A table that is wider than the page shows each row as a block, with its column's name before each value.
document.addEventListener("DOMContentLoaded", () => {
  for (const table of document.querySelectorAll("article table:has(thead)")) {
    const names = [...table.tHead.rows[0].cells].map((cell) => cell.textContent);
    for (const cell of table.querySelectorAll("tbody td")) {
      cell.dataset.column = names[cell.cellIndex];
      cell.classList.toggle("icl-empty", !cell.textContent.trim());
    }
    const container = table.parentElement;
    const chooseLayout = () => {
      table.classList.remove("icl-stacked");
      table.classList.toggle("icl-stacked", container.scrollWidth > container.clientWidth);
    };
    new ResizeObserver(() => requestAnimationFrame(chooseLayout)).observe(container);
  }
});

// A link to a row of a folded table unfolds it.
window.addEventListener("load", () => {
  const row = document.querySelector("details tr:target");
  if (row) {
    row.closest("details").open = true;
    row.scrollIntoView();
  }
});
