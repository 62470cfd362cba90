"""The HTML pages. Each works without JavaScript, which only avoids some reloads."""

from fastapi import APIRouter

from varweigh.web.pages import jobs, query, reference, results, rules, start

router = APIRouter()
# `rules` precedes `results`, whose route for figures would also match rules.txt.
for module in (start, jobs, rules, results, query, reference):
    router.include_router(module.router)
