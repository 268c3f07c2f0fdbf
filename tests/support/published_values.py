"""Published values of the standard problems, with nothing shared."""

# Undiscounted optima by horizon, from MADP's optimalValueDatabase and masplan.org.
OPTIMA = {
    "dectiger": {2: -4, 3: 5.1908125, 4: 4.802755, 5: 7.026451, 6: 10.381625},
    "broadcastChannel": {2: 2, 3: 2.99, 4: 3.89, 5: 4.79, 10: 9.29},
    "recycling": {2: 7, 3: 10.660125, 4: 13.38, 5: 16.486, 10: 31.863889},
    "GridSmall": {2: 0.91, 3: 1.550444},
    "boxPushingUAI07": {2: 17.6, 3: 66.081, 4: 98.593613},
    "Mars": {2: 5.8, 3: 9.38, 4: 10.1808},
    "fireFighting_2_3_3": {2: -4.383496, 3: -5.736969},
    "Grid3x3corners": {2: 0, 3: 0.1332},
}

# The best values at discount 0.9, from table 1 of You, Thomas, Colas and Buffet (UAI 2023).
RECORDS = {
    "dectiger": 13.45,
    "recycling": 31.93,
    "Grid3x3corners": 5.81,
    "boxPushingUAI07": 224.43,
    "Mars": 26.94,
}
# Two of those are 13.4486 and 31.9291 rounded up, so a search stops at these.
RECORD_TARGETS = RECORDS | {"dectiger": 13.4485, "recycling": 31.929}

# Undiscounted values to reach, by problem and horizon. They are our own targets: PF-MAA*, untuned,
# attains 28.011, 79.919 and 169.297 on Dec-Tiger, and 1,864.5 on Box Pushing.
LONG_HORIZONS = {
    ("dectiger", 20): 30.3,
    ("dectiger", 50): 80.6,
    ("dectiger", 100): 170,
    ("boxPushingUAI07", 100): 2433,
    ("Mars", 100): 260,
}

# SARSOP's lower bounds after up to 900 s, from the logs in TheGreatfpmK/synthesis.
SARSOP = {"hallway": 0.996, "milos-aaai97": 49.75, "mit": 0.847, "tiger-grid": 2.268}
