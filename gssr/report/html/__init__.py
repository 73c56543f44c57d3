"""The report as one web page that needs no network. Python sets the text, and Plotly draws in the browser."""
