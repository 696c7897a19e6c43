// Behaviour for every page: enlarged figures, indicators of horizontal overflow, and drawers that close on navigation.
"use strict";

function setUpFigureViewer() {
  const viewer = document.body.appendChild(document.createElement("dialog"));
  viewer.className = "figure-viewer";
  viewer.ariaLabel = "Enlarged figure";
  viewer.innerHTML = '<button type="button">Close</button><div tabindex="0"><img></div>';
  viewer.addEventListener("click", () => viewer.close());
  for (const image of document.querySelectorAll("article img:not(a img)")) {
    const button = Object.assign(document.createElement("button"), { type: "button", className: "figure-button" });
    button.ariaLabel = `Enlarge: ${image.alt}`;
    image.replaceWith(button);
    button.append(image);
    button.addEventListener("click", () => {
      Object.assign(viewer.querySelector("img"), { src: image.src, alt: image.alt });
      viewer.style.setProperty("--natural-width", `${image.naturalWidth}px`);
      viewer.showModal();
      viewer.querySelector("div").scrollTo(0, 0);
    });
  }
}

// Mark each element whose content is wider than it is. Phones show no scroll bar until the user scrolls.
function setUpOverflowIndicators() {
  const updateIndicator = (container) => {
    const hiddenWidth = container.scrollWidth - container.clientWidth;
    container.classList.toggle("overflows", hiddenWidth > 1);
    container.classList.toggle("overflows-right", hiddenWidth - container.scrollLeft > 1);
  };
  const observer = new ResizeObserver((entries) =>
    requestAnimationFrame(() => entries.forEach((entry) => updateIndicator(entry.target))),
  );
  const selector = 'article :is(div:has(> table), pre, math[display="block"], .attention-map .cells)';
  for (const container of document.querySelectorAll(selector)) {
    observer.observe(container);
    container.addEventListener("scroll", () => updateIndicator(container), { passive: true });
  }
}

// The theme leaves a modal drawer open over the section that its link scrolled to.
function setUpDrawers() {
  for (const drawer of document.querySelectorAll('dialog[id$="-sidebar-modal"]')) {
    drawer.addEventListener("click", (event) => {
      if (event.target.closest("a[href]")) drawer.close();
    });
  }
}

setUpFigureViewer();
setUpOverflowIndicators();
setUpDrawers();
document.querySelector(".btn-fullscreen-button").hidden = !document.fullscreenEnabled; // an iPhone has no such mode
