name: shopctl

flows:
  gift:
    params: {items: [mug, beans], cents: 725}
    stages:
      - {id: reserve, use: reserve}
      - {id: charge, use: charge}
      - id: card
        run: [echo, "Enjoy your ${{ data.reserved }} gifts"]
