// The theme gives a page two buttons for each sidebar, and binds only the first, which is hidden.
document.addEventListener("DOMContentLoaded", () => {
  for (const selector of ["button.primary-toggle", "button.secondary-toggle"]) {
    const [boundButton, ...otherButtons] = document.querySelectorAll(selector);
    for (const button of otherButtons) {
      button.addEventListener("click", (event) => {
        event.stopPropagation();
        boundButton.click();
      });
    }
  }
});
