for (const viewer of document.querySelectorAll(".viewer")) {
  const stage = viewer.querySelector(".stage > div");
  const slider = viewer.querySelector("[type=range]");
  viewer.querySelectorAll("[type=checkbox]").forEach((box, index) => {
    box.addEventListener("change", () => (stage.children[index + 1].hidden = !box.checked));
  });
  if (!slider) continue;
  const show = () => {
    stage.style.setProperty("--at", slider.value);
    viewer.querySelector("output").value = viewer.dataset.numbers.split(" ")[slider.value];
  };
  slider.addEventListener("input", show);
  stage.addEventListener("wheel", (event) => {
    const before = slider.value;
    slider.valueAsNumber += Math.sign(event.deltaY);
    if (slider.value !== before) event.preventDefault(); // at either end, the page scrolls on
    show();
  });
}
addEventListener("beforeprint", () => {
  for (const part of document.querySelectorAll("details")) part.open = true;
});
